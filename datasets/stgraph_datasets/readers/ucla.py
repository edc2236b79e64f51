"""NW-UCLA's `all_sqe` JSON."""

from msgspec import Struct

from stgraph import Clip, StgraphError
from stgraph.data import File, Reader, ReadOptions, choose_layout
from stgraph.limits import check_clip_size
from stgraph_datasets.readers.json_files import Number, decode, stack


class _Sequence(Struct):
    skeletons: list[list[tuple[Number, Number, Number]]]


class UclaReader(Reader):
    """NW-UCLA JSON: one person's 3D joints."""

    suffixes = (".json",)

    def claims(self, head: bytes) -> bool:
        return b'"skeletons"' in head

    def read(self, file: File, options: ReadOptions) -> Clip:
        frames = decode(file, _Sequence).skeletons
        counts = set(map(len, frames)) or {20}
        if len(counts) > 1:
            raise StgraphError(f"its frames differ in their number of joints: {sorted(counts)}")
        layout = choose_layout(counts.pop(), options, ["kinect20"])
        check_clip_size(1, len(frames), layout.num_joints)
        joints = stack([joint for frame in frames for joint in frame], "joints", 3)
        return Clip(joints.reshape(1, len(frames), layout.num_joints, 3), layout)
