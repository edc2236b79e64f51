"""Label raw keypoints with onnxruntime and NumPy alone.

Usage: python onnx_predict.py MODEL.onnx CLIP.npy...
A clip is [persons, frames, joints, channels], in the model's layout, and zero where missing.
"""

import json
import sys

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
about = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}

for path in sys.argv[2:]:
    clip = np.load(path).astype(np.float32)
    logits = session.run(None, {"keypoints": clip.reshape(1, -1, *clip.shape[-3:])})[0][0]
    scores = np.exp((logits - logits.max()) / about["temperature"])
    label = about["classes"][logits.argmax()]
    print(json.dumps({"file": path, "label": label, "score": float(scores.max() / scores.sum())}))
