"""NumPy around the network: pictures, resizing, decoding, NMS and drawing."""
