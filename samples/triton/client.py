"""Send pictures to Triton, and print JSON lines that `yolotrt verify --detections` can judge.

python samples/triton/client.py 127.0.0.1:8000 samples/dog.jpg > found.jsonl
"""

import json
import sys
from pathlib import Path

import numpy as np
from tritonclient.http import InferenceServerClient, InferInput

address, *paths = sys.argv[1:]
with InferenceServerClient(address) as client:
    for path in paths:
        picture = InferInput("picture", [1, 1], "BYTES")
        picture.set_data_from_numpy(np.array([[Path(path).read_bytes()]], object))
        result = client.infer("yolotrt", [picture]).as_numpy("result").item()
        print(json.dumps({"source": path, **json.loads(result)}))
