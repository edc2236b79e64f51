"""PYSKL's and MMAction2's annotation pickles."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from stgraph import Clip, StgraphError
from stgraph.data import File, Reader, ReadOptions, assemble_clip, choose_layout
from stgraph.data.reading import naming
from stgraph.limits import MAX_FRAMES, check_limit
from stgraph.skeleton import Detections
from stgraph_datasets.readers.padded import padded_clip
from stgraph_datasets.readers.pickles import unpickle

Annotation = dict[str, Any]


@dataclass
class Annotations:
    """A pickle's clips and splits. `kpfiles` is the folder of keypoints that are kept apart."""

    entries: list[Annotation]
    splits: dict[str, list[str]]
    kpfiles: Path
    _opened: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, file: File, kpfiles: Path | None = None) -> "Annotations":
        content = unpickle(file)
        splits: dict[str, list[str]] = {}
        if isinstance(content, dict):
            splits, content = content.get("split") or {}, content.get("annotations", [content])
        if not isinstance(content, list) or not all(isinstance(e, dict) for e in content):
            raise StgraphError("it holds no keypoints: it is no list of annotations")
        if not any("keypoint" in entry or "raw_file" in entry for entry in content):
            raise StgraphError("it holds no keypoints: no annotation has `keypoint` or `raw_file`")
        return cls(content, splits, kpfiles or file.path.parent / "kpfiles")

    def name(self, index: int) -> str:
        entry = self.entries[index]
        name = entry.get("filename", entry.get("frame_dir"))
        return str(name if isinstance(name, str | int) else index)

    def clip(self, index: int, options: ReadOptions) -> Clip:
        entry = self.entries[index]
        array = entry["keypoint"] if "keypoint" in entry else self._kept_apart(entry)
        if not isinstance(array, np.ndarray):
            raise StgraphError("its `keypoint` is not an array")
        if array.ndim == 3 and "frame_inds" in entry:
            clip = _listed(np.array(array, np.float32), entry, options)
        else:
            clip = padded_clip(array, entry.get("keypoint_score"), options, tracked=True)
        height, width = entry.get("img_shape") or (0, 0)
        return replace(clip, image_size=(int(width), int(height)) if width else None)

    def _kept_apart(self, entry: Annotation) -> Any:
        if "raw_file" not in entry:
            raise StgraphError("it holds no keypoints")
        name = PureWindowsPath(entry["raw_file"]).name
        if name not in self._opened:
            with naming(self.kpfiles / name):
                self._opened = {name: unpickle(File(self.kpfiles / name))}
        return self._opened[name][entry["frame_dir"]]["keypoint"]


def _listed(array: np.ndarray, entry: Annotation, options: ReadOptions) -> Clip:
    """[skeletons, joints, 3] of x, y and score, with the frame of each in `frame_inds`."""
    frame = np.array(entry["frame_inds"], np.int64)
    check_limit("the number of frames", total := int(entry.get("total_frames", 1)), MAX_FRAMES)
    layout = choose_layout(array.shape[1], options, ["coco17"])
    detections = Detections(frame, array[..., :2], array[..., 2])
    return assemble_clip(detections, [0, total - 1, *frame.tolist()], layout, "-y", options)


class PysklReader(Reader):
    """PYSKL and MMAction2 pickles. They are read without running anything in them."""

    suffixes = (".pkl", ".pickle")

    def read(self, file: File, options: ReadOptions) -> Clip:
        found = Annotations.load(file)
        if len(found.entries) != 1:
            raise StgraphError(
                f"it holds {len(found.entries)} clips, not one: give it as --dataset"
            )
        return found.clip(0, options)

    def read_all(self, file: File, options: ReadOptions) -> Iterator[tuple[str | None, Clip]]:
        found = Annotations.load(file)
        for index in range(count := len(found.entries)):
            yield found.name(index) if count > 1 else None, found.clip(index, options)
