"""A Detector in Triton's Python back end. yolotrt must be installed in the server's Python."""

import json
from itertools import islice

import numpy as np
import triton_python_backend_utils as triton

from yolotrt import Detector, YoloTrtError


class TritonPythonModel:
    def initialize(self, args):
        options = json.loads(args["model_config"])["parameters"]["detector"]["string_value"]
        self.detector = Detector(
            **json.loads(options), device=int(args["model_instance_device_id"])
        )

    def execute(self, requests):
        inputs = [triton.get_input_tensor_by_name(r, "picture").as_numpy() for r in requests]
        # Only bytes may reach the detector, since it would open a string as a path.
        pictures = [bytes(picture) for batch in inputs for picture in batch.ravel()]
        results = iter(list(self.detector.stream(pictures, errors="yield")))
        return [response(list(islice(results, len(batch)))) for batch in inputs]

    def finalize(self):
        self.detector.close()


def response(results):
    """A bad picture fails its own request, and no other in the batch."""
    rows = []
    for found in results:
        if isinstance(found, YoloTrtError):
            error = triton.TritonError(str(found), triton.TritonError.INVALID_ARG)
            return triton.InferenceResponse(error=error)
        size = {"width": found.width, "height": found.height}
        rows.append([json.dumps({**size, "detections": found.to_dicts()}).encode()])
    return triton.InferenceResponse([triton.Tensor("result", np.array(rows, object))])
