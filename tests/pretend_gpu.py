"""A stand-in for one CUDA device, which computes on the CPU but keeps CUDA's rules of placement.

Tensors "on the GPU" are those whose storage is marked. Mixing them with others, or handing them
to NumPy, fails as it would there. It says nothing about kernels, streams or the compiler.
"""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "expand_as", "view_as", "backward"}


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def placed(values, gpu):
    for tensor in tensors_in(values):
        tensor.untyped_storage().on_gpu = gpu
    return values


def moved(tensor, device):
    gpu = on_gpu(tensor) if device is None else torch.device(device).type == "cuda"
    return tensor if gpu == on_gpu(tensor) else placed(tensor.clone(), gpu)


class Placement(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        inputs = tensors_in(args[0] if name == "__deepcopy__" else (args, kwargs))
        gpu = any(map(on_gpu, inputs))
        if name == "__get__" and gpu:
            answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(func.__self__, "__name__", "")) in answers:
                return answers[attribute]
        if name in ("cpu", "to"):
            return self.to(*args, **kwargs) if name == "to" else moved(args[0], CPU)
        if name == "pin_memory" and not gpu:
            return args[0].clone()
        if name in ("numpy", "__array__", "pin_memory") and gpu:
            raise TypeError(f"{name} of a tensor on the GPU")
        if name in MAY_MIX | {"__set__"}:
            return func(*args, **kwargs)
        if (device := kwargs.get("device")) is not None and torch.device(device).type != "meta":
            gpu = torch.device(device).type == "cuda"
            self.check(name, [], gpu, kwargs)
            made = func(*args, **kwargs | {"device": CPU})
            shared = name in ("as_tensor", "asarray")
            return moved(made, device) if shared else placed(made, gpu)
        if name == "__setitem__":  # Indices may be on the host, and a slice may be filled from it.
            by_tensor = tensors_in(args[1])
            self.check(name, [args[0], *tensors_in(args[2])] if by_tensor else [], gpu, kwargs)
            inputs = [args[0]] if any(map(on_gpu, by_tensor)) else []
        self.check(name, inputs[:1] if name == "__getitem__" else inputs, gpu, kwargs)
        return placed(func(*args, **kwargs), True) if gpu else func(*args, **kwargs)

    def to(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            device, dtype = GPU if on_gpu(args[0]) else CPU, args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        cast = tensor.to(dtype or tensor.dtype, copy=copy)
        return moved(placed(cast, on_gpu(tensor)), device)

    def check(self, name, inputs, gpu, kwargs):
        if gpu and any(tensor.ndim and not on_gpu(tensor) for tensor in inputs):
            raise RuntimeError(f"{name} has tensors on both the GPU and the CPU")
        if gpu and kwargs.get("generator") is not None:
            raise RuntimeError(f"{name} draws on the GPU from a generator on the CPU")


@contextmanager
def pretend_gpu(free_bytes=2**30):
    if torch.cuda.is_available():  # The constants cached here would reach the real one's tests.
        pytest.skip("there is a real GPU")
    answers = {
        "_lazy_init": None,
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "is_current_stream_capturing": False,
        "set_device": None,
        "manual_seed": None,
        "empty_cache": None,
        "device": nullcontext(),
        "is_bf16_supported": True,
        "get_device_name": "a pretend GPU",
        "get_device_capability": (7, 0),
        "mem_get_info": (free_bytes, free_bytes),
    }
    autocast = torch.autocast.__init__

    def on_the_cpu(self, device_type, *args, **kwargs):
        autocast(self, "cpu", *args, **kwargs)

    with pytest.MonkeyPatch.context() as patch, Placement():
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.autocast, "__init__", on_the_cpu)
        yield
