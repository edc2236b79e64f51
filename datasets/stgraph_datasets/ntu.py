"""NTU RGB+D 60 (Shahroudy et al., 2016) and 120 (Liu et al., 2020)."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from stgraph import StgraphError
from stgraph.data import Dataset, DatasetRequest, File, LeftOut, Source, Split
from stgraph.data.reading import naming
from stgraph_datasets.download import download
from stgraph_datasets.published import holds, labelled_source, matching, size_remarks

_CLIP = r"S(\d{3})C(\d{3})P(\d{3})R\d{3}A(\d{3})"
_NAME = re.compile(_CLIP + r"\.skeleton")
_LIST_NAME = re.compile(
    r"(.*(samples_with_missing_skeletons|ntu\d*_missing).*)\.txt", re.IGNORECASE
)
_CLASS_FILE = re.compile(r"class_names\.txt")
_PAGE = "https://rose1.ntu.edu.sg/dataset/actionRecognition/ (by request)"
# The list for NTU 120 holds the one for NTU 60.
_LIST = "NTU_RGBD120_samples_with_missing_skeletons.txt"
_LIST_URL = f"https://raw.githubusercontent.com/shahroudy/NTURGB-D/master/Matlab/{_LIST}"
_LIST_SHA256 = "ab14fe64e89be63d2b08141713fcc31f6ebc7b01955009c3585d8d3367e0facc"
_TRAINING_PERFORMERS = {
    *(1, 2, 4, 5, 8, 9, 13, 14, 15, 16, 17, 18, 19, 25, 27, 28, 31, 34, 35, 38),  # Of NTU 60.
    *(45, 46, 47, 49, 50, 52, 53, 54, 55, 56, 57, 58, 59, 70, 74, 78, 80, 81, 82, 83),
    *(84, 85, 86, 89, 91, 92, 93, 94, 95, 97, 98, 100, 103),
}


def split_of(protocol: str, setup: int, camera: int, performer: int) -> Split:
    trains = {
        "xsub": performer in _TRAINING_PERFORMERS,
        "xview": camera != 1,
        "xset": setup % 2 == 0,
    }
    return "train" if trains[protocol] else "test"


class Ntu60(Dataset):
    """NTU RGB+D: 60 actions in 3D. Protocols: xsub, xview."""

    actions = 60
    archives = "nturgbd_skeletons_s001_to_s017.zip"
    sizes: ClassVar = {"xsub": (40_091, 16_487), "xview": (37_646, 18_932)}

    def __init__(
        self, request: DatasetRequest, *, list_url: str = _LIST_URL, list_sha256: str = _LIST_SHA256
    ) -> None:
        self.root, self.protocol = request.locate(), request.choose_protocol(list(self.sizes))
        if not holds(self.root, _NAME):
            raise request.missing(f"{self.archives}, zipped or unpacked,", _PAGE)
        self.folder = self.root if self.root.is_dir() else self.root.parent
        if request.download and not self._notes(_LIST_NAME):
            download(list_url, list_sha256, self.folder / _LIST)

    @classmethod
    def claims(cls, path: Path) -> int:
        names = " ".join([path.name, *(found.name for found in path.glob("nturgb*"))])
        larger = "s018_to_s032" in names or "skeletons120" in names
        return 2 * ("nturgb" in names and larger == (cls.actions == 120))

    def watched(self) -> list[Path]:
        return [self.root, *self._notes(_LIST_NAME), *self._notes(_CLASS_FILE)]

    def classes(self) -> list[str]:
        """The lines of `class_names.txt` if it is there, else A001, A002, ..."""
        for path in self._notes(_CLASS_FILE):
            with naming(path):
                if len(names := File(path).read_lines()) < self.actions:
                    raise StgraphError(f"it names {len(names)} classes, not {self.actions}")
            return names[: self.actions]
        return [f"A{action + 1:03}" for action in range(self.actions)]

    def sources(self) -> Iterator[Source | LeftOut]:
        classes, missing = self.classes(), set()
        for path in self._notes(_LIST_NAME):
            with naming(path):
                missing |= {match[0] for match in re.finditer(_CLIP, path.read_text("utf-8-sig"))}
        for file, match in matching(self.root, _NAME):
            setup, camera, performer, action = map(int, match.groups())
            split = split_of(self.protocol, setup, camera, performer)
            if file.stem in missing and action <= self.actions:
                yield LeftOut(file.stem, split, "it is on the official list of missing skeletons")
            elif 1 <= action <= self.actions:
                yield labelled_source(file, classes[action - 1], split, str(performer))

    def remarks(self, clips: Mapping[str, int]) -> list[str]:
        remarks = size_remarks(clips, *self.sizes[self.protocol])
        if remarks and not self._notes(_LIST_NAME):
            remarks.append(f"The official {_LIST} is not in {self.folder}: --download fetches it")
        return remarks

    def _notes(self, pattern: re.Pattern[str]) -> list[Path]:
        return sorted(path for path in self.folder.glob("*.txt") if pattern.fullmatch(path.name))


class Ntu120(Ntu60):
    """NTU RGB+D 120: 120 actions in 3D. Protocols: xsub, xset."""

    actions = 120
    archives = f"{Ntu60.archives} and nturgbd_skeletons_s018_to_s032.zip"
    sizes: ClassVar = {"xsub": (63_026, 50_919), "xset": (54_468, 59_477)}
