"""What Darknet has and this package refuses, with the reason and what to do."""

_RECURRENT = "recurrent layers keep state between pictures; run this model in Darknet"
_DENSE = "it belongs to classifiers and YOLOv1; use YOLOv2 or later"
_TRAINING = "it serves only training; delete the section"
_OTHER = "run this model in Darknet"

LAYERS = {
    **dict.fromkeys(("rnn", "gru", "lstm", "crnn", "conv_lstm", "history"), _RECURRENT),
    **dict.fromkeys(("connected", "conn", "local", "detection", "softmax", "soft", "crop"), _DENSE),
    **dict.fromkeys(("cost", "contrastive"), _TRAINING),
    **dict.fromkeys(("deconvolutional", "deconv", "normalization", "lrn", "l2norm"), _OTHER),
    **dict.fromkeys(("implicit", "implicit_add", "implicit_mul", "iseg", "logistic"), _OTHER),
}


def refusal(what: str, remedy: str = _OTHER) -> str:
    return f"{what} is not supported; {remedy}"
