"""Northwestern-UCLA (Wang, Nie, Xia, Wu and Zhu, CVPR 2014)."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from stgraph.data import Dataset, DatasetRequest, Source, Split
from stgraph_datasets.download import download
from stgraph_datasets.published import holds, labelled_source, matching, size_remarks

_NAME = re.compile(r"a(0[1-689]|1[12])_s(\d\d)_e\d\d_v0([123])\.json")
_URL = "https://www.dropbox.com/s/10pcm4pksjy6mkq/all_sqe.zip?dl=1"
_CLASSES = {
    1: "pick up with one hand",
    2: "pick up with two hands",
    3: "drop trash",
    4: "walk around",
    5: "sit down",
    6: "stand up",
    8: "donning",
    9: "doffing",
    11: "throw",
    12: "carry",
}
# The split of each view. The "dev" ones leave the test view unread, for tuning.
_VIEWS: dict[str, dict[int, Split]] = {
    "xview": {1: "train", 2: "train", 3: "test"},
    "dev": {1: "train", 2: "test"},
    "dev-reverse": {2: "train", 1: "test"},
}


class Ucla(Dataset):
    """Northwestern-UCLA: 10 actions in 3D, from three views."""

    def __init__(
        self, request: DatasetRequest, *, url: str = _URL, sha256: str | None = None
    ) -> None:
        self.root, self.protocol = request.locate(), request.choose_protocol(list(_VIEWS))
        if request.download and not holds(self.root, _NAME):
            download(url, sha256, self.root / "all_sqe.zip")
        if not holds(self.root, _NAME):
            raise request.missing(
                "all_sqe.zip, or the all_sqe folder in it,", f"{url}, or add --download"
            )

    @classmethod
    def claims(cls, path: Path) -> int:
        return 2 * (path.stem == "all_sqe" or any(path.glob("all_sqe*")))

    def watched(self) -> list[Path]:
        return [self.root]

    def classes(self) -> list[str]:
        return list(_CLASSES.values())

    def sources(self) -> Iterator[Source]:
        for file, match in matching(self.root, _NAME):
            action, subject, view = map(int, match.groups())
            if split := _VIEWS[self.protocol].get(view):
                yield labelled_source(file, _CLASSES[action], split, str(subject))

    def remarks(self, clips: Mapping[str, int]) -> list[str]:
        return size_remarks(clips, 1020, 464) if self.protocol == "xview" else []
