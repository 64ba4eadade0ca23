"""AlexeyAB's `darknet.py`, with its names, arguments and results, on yolotrt's runtimes.

Example:
    from yolotrt.compat import darknet

    network, names, colors = darknet.load_network("my.cfg", "obj.data", "my.weights")
    image = darknet.load_image(b"dog.jpg", 0, 0)
    for name, percent, (x, y, width, height) in darknet.detect_image(network, names, image):
        print(name, percent)
"""

from ctypes import POINTER, c_char_p, c_float, c_int, pointer

from yolotrt.compat.darknet.boxes import (
    BOX,
    DETECTION,
    decode_detection,
    do_nms_obj,
    do_nms_sort,
    free_batch_detections,
    free_detections,
    remove_negatives,
)
from yolotrt.compat.darknet.display import bbox2points, class_colors, draw_boxes, print_detections
from yolotrt.compat.darknet.images import (
    IMAGE,
    copy_image_from_bytes,
    free_image,
    letterbox_image,
    load_image,
    make_image,
    rgbgr_image,
)
from yolotrt.compat.darknet.network import (
    detect_image,
    free_network_ptr,
    get_network_boxes,
    load_meta,
    load_net,
    load_net_custom,
    load_network,
    network_height,
    network_predict_batch,
    network_width,
    predict_image,
    predict_image_letterbox,
    set_gpu,
)

__all__ = [
    "BOX",
    "DETECTION",
    "IMAGE",
    "POINTER",
    "bbox2points",
    "c_char_p",
    "c_float",
    "c_int",
    "class_colors",
    "copy_image_from_bytes",
    "decode_detection",
    "detect_image",
    "do_nms_obj",
    "do_nms_sort",
    "draw_boxes",
    "free_batch_detections",
    "free_detections",
    "free_image",
    "free_network_ptr",
    "get_network_boxes",
    "letterbox_image",
    "load_image",
    "load_meta",
    "load_net",
    "load_net_custom",
    "load_network",
    "make_image",
    "network_height",
    "network_predict_batch",
    "network_width",
    "pointer",
    "predict_image",
    "predict_image_letterbox",
    "print_detections",
    "remove_negatives",
    "rgbgr_image",
    "set_gpu",
]
