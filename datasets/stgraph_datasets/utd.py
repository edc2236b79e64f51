"""UTD-MHAD (Chen, Jafari and Kehtarnavaz, ICIP 2015)."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from stgraph.data import Dataset, DatasetRequest, Source, Split
from stgraph_datasets.download import download
from stgraph_datasets.published import holds, labelled_source, matching, size_remarks

_NAME = re.compile(r"a([1-9]|1\d|2[0-7])_s([1-8])_t\d+_skeleton\.mat")
_PAGE = "https://personal.utdallas.edu/~kehtar/UTD-MHAD.html"
_URL = "https://personal.utdallas.edu/~kehtar/UTD-MAD/Skeleton.zip"
_CLASSES = (
    "swipe left, swipe right, wave, clap, throw, cross arms, basketball shoot, draw x, "
    "draw circle clockwise, draw circle counter-clockwise, draw triangle, bowling, boxing, "
    "baseball swing, tennis swing, arm curl, tennis serve, push, knock, catch, pick up and throw, "
    "jog, walk, sit to stand, stand to sit, lunge, squat"
)
# The split of each subject. "dev" leaves the test subjects unread, for choosing settings.
_SUBJECTS: dict[str, dict[int, Split]] = {
    "xsub": {subject: "train" if subject % 2 else "test" for subject in range(1, 9)},
    "dev": {1: "train", 5: "train", 3: "test", 7: "test"},
}


class UtdMhad(Dataset):
    """UTD-MHAD: 27 actions in 3D, by eight subjects."""

    def __init__(
        self, request: DatasetRequest, *, url: str = _URL, sha256: str | None = None
    ) -> None:
        self.root, self.protocol = request.locate(), request.choose_protocol(list(_SUBJECTS))
        if request.download and not holds(self.root, _NAME):
            download(url, sha256, self.root / "Skeleton.zip")
        if not holds(self.root, _NAME):
            raise request.missing(
                "Skeleton.zip, or the folder in it,", f"{_PAGE}, or add --download"
            )

    @classmethod
    def claims(cls, path: Path) -> int:
        return 2 * (
            path.name == "Skeleton.zip"
            or any((path / f / "a1_s1_t1_skeleton.mat").exists() for f in ("", "Skeleton"))
        )

    def watched(self) -> list[Path]:
        return [self.root]

    def classes(self) -> list[str]:
        return _CLASSES.split(", ")

    def sources(self) -> Iterator[Source]:
        classes = self.classes()
        for file, match in matching(self.root, _NAME):
            action, subject = map(int, match.groups())
            if split := _SUBJECTS[self.protocol].get(subject):
                yield labelled_source(file, classes[action - 1], split, str(subject))

    def remarks(self, clips: Mapping[str, int]) -> list[str]:
        return size_remarks(clips, 431, 430) if self.protocol == "xsub" else []
