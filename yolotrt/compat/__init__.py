"""Stand-ins for AlexeyAB's `darknet.py` and for the Darknet importer of `cv2.dnn`.

Example:
    from yolotrt.compat import darknet  # in place of: import darknet
    from yolotrt.compat import dnn  # in place of: from cv2 import dnn
"""
