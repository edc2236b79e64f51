import itertools
import json
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch

import stgraph
from stgraph import StgraphError, testing
from stgraph.nn import Backbone, Conv
from stgraph.plugin import Registry, default_registry
from stgraph.testing.support import FORMS, FRAMES, sample_poses
from stgraph.training.pretext import attempt_pretext
from stgraph.training.settings import read_table
from stgraph_tohjm.decoder import GraphGruDecoder
from support import ROOT, SHORT, SMALL_DATA, TINY, dump, flags, tiny

REGISTERS = "import stgraph\n@stgraph.hookimpl\ndef register_{}(register):\n    {}\n"
BRIEF = ["--dataset", "demo", "--epochs", 1, "--preset", "quick", *flags(SMALL_DATA | SHORT)]


def names(kind):
    return [component.name for component in default_registry().components(kind)]


@pytest.fixture
def install(monkeypatch):
    """Make a distribution with a stgraph entry point visible."""

    def add(name, code):
        dump(Path(f"site/{name}.py"), code)
        dump(Path(f"site/{name}-1.dist-info/METADATA"), f"Name: {name}\nVersion: 1\n")
        dump(Path(f"site/{name}-1.dist-info/entry_points.txt"), f"[stgraph]\n{name} = {name}\n")
        monkeypatch.syspath_prepend("site")
        default_registry.cache_clear()

    yield add
    default_registry.cache_clear()


def test_broken_plugins_are_reported_and_the_rest_work(install, cli):
    install("no_import", "import not_installed_anywhere")
    install("bad_hook", REGISTERS.format("losses", "raise KeyError('oops')"))
    install("misspelt", REGISTERS.format("encodres", "pass"))
    install(
        "shapes",
        REGISTERS.format(
            "layouts", "register('stick', lambda: stgraph.Layout('stick', 'ab', [0, 0]))"
        ),
    )
    listing = json.loads(cli("plugins", "--json").stdout)
    problems = "\n".join(listing["problems"])
    for word in ("no_import", "not_installed_anywhere", "bad_hook", "oops", "register_encodres"):
        assert word in problems
    assert [entry["name"] for entry in listing["losses"]] == ["mse", "ohkm", "tohjm"]
    assert len(stgraph.build_graph(torch.ones(3, 2, 2), "stick")["joint"].x) == 2
    assert "torch-scatter: " in cli("plugins").stdout


def test_a_duplicate_name_names_both_owners(install):
    install("rival", REGISTERS.format("losses", "register('ohkm', lambda: None)"))
    with pytest.raises(StgraphError, match=r"'ohkm' is registered by both rival.* and tohjm"):
        stgraph.create_loss("ohkm")
    assert stgraph.create_loss("mse")(torch.ones(1, 1, 1), None) == 1


def test_a_new_registry_is_empty():
    assert Registry().components("recipe") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--plugin", "tohjn"], "Unknown plugin 'tohjn'. Did you mean 'tohjm'?"),
        (["--dataset", "ulca"], "Did you mean 'ucla'?"),
        (["--backbone", "istgnc"], "Did you mean 'istgcn'?"),
        (["--layout", "ntu52"], "Did you mean 'ntu25'?"),
        (["--protocol", "xveiw"], "Did you mean 'xview'?"),
        (["--set", "encoder.width=[8]"], "Did you mean 'encoder.widths'?"),
        (["--set", "stages.train.epoch=1"], "Did you mean 'stages.train.epochs'?"),
        (["--set", "stages.pretrian.lr=1"], "Did you mean 'pretrain'?"),
        (["--set", "augment.rotat=true"], "Did you mean 'rotate'?"),
        (["--set", "sead=1"], "Did you mean 'seed'?"),
        (["--set", "loss.k=many"], "Bad setting loss.k"),
        (["--set", "stages.train.lr=-1"], "Bad setting stages.train.lr"),
        (["--labels", "10"], "Bad setting labels"),
        (["--device", "tpu"], "Unknown device"),
        (["--plugin", "stgcn", "--loss", "ohkm"], "add --decoder"),
        ([], "Get it from https://"),
    ],
)
def test_mistakes_are_caught_before_any_data_loads(cli, arguments, message):
    base = ["--plugin", "tohjm", "--dataset", "ucla", "--root", "nowhere"]
    assert message in cli("run", *base, *arguments, status=1).stderr
    assert not Path("runs").exists()


def test_slots_are_swapped_and_keep_shared_settings(cli):
    swaps = [
        "--encoder",
        "stack",
        "--backbone",
        "istgcn",
        "--decoder",
        "masked-motion",
        "--loss",
        "ohkm",
    ]
    cli(
        "run",
        "--plugin",
        "tohjm",
        *BRIEF,
        *swaps,
        "--set",
        "input.streams=[bone, bone-motion]",
        "--set",
        "stages.pretrain.repeats=1",
        "--out",
        "run",
    )
    config = read_table(Path("run/config.toml"))
    assert [config[slot]["name"] for slot in ("encoder", "backbone", "decoder", "loss")] == swaps[
        1::2
    ]
    assert config["loss"]["k"] == 10 and config["encoder"]["widths"][0] == 32
    assert config["input"]["streams"] == ["bone", "bone-motion"]


def test_parts_that_do_not_fit_are_refused_before_training():
    with pytest.raises(StgraphError, match="needs a decoder"):
        stgraph.run(**tiny(decoder="none"), out="run")
    with pytest.raises(StgraphError, match="6 branches"):
        stgraph.run(**tiny({"encoder.widths": [4, 4]}, backbone="stgcnpp"), out="run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("encoder", "backbone", "decoder"),
    list(itertools.product(*map(names, ("encoder", "backbone", "decoder")))),
)
def test_every_combination_takes_a_training_step(encoder, backbone, decoder):
    for form in FORMS:
        slots = {"encoder": encoder, "backbone": backbone, "decoder": decoder}
        narrow = {"encoder.widths": [8, 12], "encoder.strides": [1, 2]}
        model = stgraph.create_model(
            "tohjm",
            form.layout,
            3,
            form.channels,
            confidence=form.confidence,
            preset="quick",
            set=narrow,
            **slots,
        )
        optimiser = torch.optim.SGD(model.parameters(), 0.01)
        for loss in names("loss"):
            attempt = attempt_pretext(
                model, sample_poses(form, FRAMES + model.decoder.horizon), torch.Generator()
            )
            total = torch.nn.functional.cross_entropy(
                model.classify(attempt.encoded), torch.arange(3)
            )
            (total + stgraph.create_loss(loss)(attempt.errors, attempt.valid)).backward()
            assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
            optimiser.step()


KINDS = ("backbone", "encoder", "decoder", "classifier", "loss", "augmentation", "stage", "recipe")


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in KINDS for name in names(kind)])
def test_bundled_components_pass_the_kit(kind, name):
    getattr(testing, f"check_{kind}")(name, **({"widths": [8, 16]} if kind == "encoder" else {}))


class Plain(Backbone):
    learns_topology = True

    def __init__(self, spec):
        super().__init__()
        self.conv = Conv(spec.in_channels, spec.out_channels, stride=spec.stride)

    def forward(self, scale):
        return self.conv(scale.x)


class IgnoresLinks(Plain):
    learns_topology = False


class RoundsDown(Plain):
    def forward(self, scale):
        return self.conv(scale.x[:, :, :-1])


class MixesClips(Plain):
    def forward(self, scale):
        return self.conv(scale.x - scale.x.mean(0))


class Unused(Plain):
    def __init__(self, spec):
        super().__init__(spec)
        self.spare = torch.nn.Linear(1, 1)


class Unsaved(Plain):
    def __init__(self, spec):
        super().__init__(spec)
        self.offset = torch.randn(spec.out_channels)

    def forward(self, scale):
        return self.conv(scale.x) + self.offset


class Peeks(GraphGruDecoder):
    def hide(self, poses, generator):
        seen, target = super().hide(poses, generator)
        return seen._replace(points=seen.points - poses.points.mean(2, keepdim=True)), target


@pytest.mark.parametrize(
    ("kind", "faulty", "promise"),
    [
        ("backbone", IgnoresLinks, "ignores scale.links"),
        ("backbone", RoundsDown, "output at stride"),
        ("backbone", MixesClips, "others in its batch"),
        ("backbone", Unused, "no gradient"),
        ("backbone", Unsaved, "saving and loading"),
        ("decoder", Peeks, "what it hides"),
        (
            "loss",
            lambda: lambda errors, valid: (errors * valid).sum() / valid.sum(),
            "invalid entries",
        ),
        (
            "augmentation",
            lambda _: lambda p, _: p._replace(points=p.points + torch.rand(1)),
            "generator",
        ),
    ],
)
def test_the_kit_catches_faults(kind, faulty, promise):
    with pytest.raises(AssertionError, match=promise):
        getattr(testing, f"check_{kind}")(faulty)


def test_a_new_plugin_passes_its_own_tests(cli):
    cli("new-plugin", "my-net", "--out", "package")
    assert "exists already" in cli("new-plugin", "my-net", "--out", "package", status=1).stderr
    assert "is taken" in cli("new-plugin", "tohjm", status=1).stderr
    assert "no plugin name" in cli("new-plugin", "../up", status=1).stderr
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd="package", capture_output=True, text=True
    )
    assert "2 passed" in done.stdout, done.stdout


def test_a_single_file_needs_no_packaging(cli):
    file = ROOT / "examples/single_file_plugin.py"
    cli("run", "--plugin", file, *BRIEF, "--set", "classifier.hidden=7", "--out", "run")
    default_registry.cache_clear()
    assert "Unknown classifier 'two-layers'" in cli("eval", "run", status=1).stderr
    assert "Top-1" in cli("eval", "run", "--plugin-file", file).stdout


def test_the_example_plugin(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/plugin")
    with testing.installed(__import__("stgraph_example")):
        testing.check_backbone("sage")
        testing.check_encoder("joints-and-bones")
        testing.check_decoder("extrapolate")
        testing.check_loss("robust")
        assert testing.check_recipe("example").prediction["error"] > 0


def test_help_imports_no_torch():
    code = "import sys; from stgraph.cli import main\n"
    code += "main(['run', '--help'], standalone_mode=False); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "--supervised-only" in printed and not {"torch", "numpy"} & set(printed)


def test_a_partial_settings_file_changes_a_recipe():
    dump(
        Path("mine.toml"),
        "\ufeffseed = 3\r\n[backbone]\r\nkernel = 3\r\n[augment]\r\nrotate = false\r\n",
    )
    stgraph.run(**TINY, config="mine.toml", out="run")
    config = read_table(Path("run/config.toml"))
    assert (config["seed"], config["backbone"]["kernel"]) == (3, 3) and "rotate" not in config[
        "augment"
    ]
    with pytest.raises(StgraphError, match="would change nothing"):
        stgraph.run(config="run/config.toml", preset="paper")


def test_commands_hide_the_deprecation_that_importing_pyg_raises(cli):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        cli("plugins")
        for message in ("`torch.jit.script` is deprecated. Please switch.", "another"):
            warnings.warn(message, FutureWarning, stacklevel=1)
    assert [str(warning.message) for warning in shown] == ["another"]
