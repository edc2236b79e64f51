"""UTD-MHAD's MATLAB files."""

import io

import numpy as np

from stgraph import Clip, StgraphError, get_layout
from stgraph.data import File, Reader, ReadOptions
from stgraph.limits import check_clip_size

_TO_SDK_ORDER = [3, 2, 1, 0, *range(4, 20)]


class UtdReader(Reader):
    """UTD-MHAD `.mat`: Kinect v1 joints, put in the order of `kinect20`."""

    suffixes = (".mat",)

    def read(self, file: File, options: ReadOptions) -> Clip:
        from scipy.io import loadmat, whosmat

        content = io.BytesIO(file.read_bytes())
        shape = {name: shape for name, shape, _ in whosmat(content)}.get("d_skel")
        if shape is None:
            raise StgraphError("it holds no keypoints: there is no variable d_skel")
        if shape[:2] != (20, 3) or len(shape) > 3:
            raise StgraphError(f"d_skel is {shape}, not 20 joints x 3 x frames")
        check_clip_size(1, shape[-1], 20)
        joints = np.atleast_3d(loadmat(content, variable_names=["d_skel"])["d_skel"])[_TO_SDK_ORDER]
        keypoints = np.ascontiguousarray(joints.transpose(2, 0, 1)[None], np.float32)
        return Clip(keypoints, get_layout("kinect20"), fps=30.0)
