"""From packed clips to normalised poses on a device, a batch at a time."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stgraph.data.focus import focus_positions
from stgraph.data.input import InputSpec
from stgraph.data.normalise import normalise
from stgraph.data.packed import PackedClips
from stgraph.data.poses import Poses
from stgraph.data.timing import Fractions, Positions, interpolate, nearest_frames, sample_positions
from stgraph.graph import get_topology
from stgraph.graph.transfer import send

_RESIDENT_SHARE = 0.4  # Of a GPU's free memory, that the clips may take to live there.
_ROWS_A_COPY = 1 << 18


class Sampler:
    def __init__(self, clips: PackedClips, spec: InputSpec, device: torch.device) -> None:
        self.clips, self.spec, self.device = clips, spec, device
        self.topology = get_topology(clips.form.layout, spec.bones, device)
        self._resident: Tensor | None = None

    def keep_on_device(self) -> None:
        """Copy all the clips to the GPU, if there is one and they fit."""
        rows = self.clips.rows
        if self.device.type != "cuda":
            return
        if rows.nbytes < _RESIDENT_SHARE * torch.cuda.mem_get_info(self.device)[0]:
            self._resident = torch.empty(rows.shape, device=self.device)
            for start in range(0, len(rows), _ROWS_A_COPY):
                piece = slice(start, start + _ROWS_A_COPY)
                self._resident[piece] = torch.tensor(rows[piece])

    def positions(
        self,
        clips: NDArray[np.int64],
        start: Fractions | None = None,
        stop: Fractions | None = None,
        horizon: int = 0,
        warp: Tensor | None = None,
    ) -> Positions:
        """What `sample_positions` gives for those clips, drawn towards their movement."""
        packed = self.clips

        def read(frames: Tensor) -> Tensor:  # On the host, which must not wait for a device.
            rows = packed.rows.take(packed.row_numbers(clips, frames.numpy()), 0)
            return torch.from_numpy(rows[..., : packed.form.dimensions])

        lengths = torch.from_numpy(packed.extents["frames"][clips])
        at, length = sample_positions(lengths, self.spec, start, stop, horizon, warp)
        return Positions(focus_positions(at, self.spec, read), length)

    def poses(
        self,
        clips: NDArray[np.int64],
        start: Fractions | None = None,
        stop: Fractions | None = None,
        horizon: int = 0,
        warp: Tensor | None = None,
    ) -> Poses:
        """Those clips, at the times that `positions` gives."""
        at, length = self.positions(clips, start, stop, horizon, warp)
        values, valid = interpolate(at, lambda frames: self._rows(clips, frames))
        # Who is there follows from the row numbers, so the device need not be asked.
        observed = self.clips.row_numbers(clips, nearest_frames(at[:, : self.spec.frames]).numpy())
        present = self._send(np.flatnonzero(observed.any(2)))
        form = self.clips.form
        confidence = values[..., -1] if form.confidence else None
        poses = Poses(
            values[..., : form.dimensions], confidence, valid, send(length, self.device), present
        )
        if self.spec.normalise:
            poses = normalise(poses, self.spec.frames, self.topology, self.spec.align)
        return poses

    def _rows(self, clips: NDArray[np.int64], frames: Tensor) -> Tensor:
        numbers = self.clips.row_numbers(clips, frames.numpy())
        if self._resident is not None:
            return self._resident[self._send(numbers)]
        return self._send(self.clips.rows.take(numbers, 0))

    def _send(self, array: NDArray[np.generic]) -> Tensor:
        return send(torch.from_numpy(array), self.device)
