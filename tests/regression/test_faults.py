"""For each planted fault, `compare` names the stage and the cause, and `verify` fails."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import onnxruntime
import pytest
from onnx import helper
from PIL import Image

from tests.regression.small import SEEDS, WIDE, cfg, golden
from tests.support import DOG, libdarknet
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import count_parameters
from yolotrt.export import export_onnx, tensor_name
from yolotrt.regression import verify
from yolotrt.regression.comparison.dumps import DumpSide
from yolotrt.regression.comparison.sides import DarknetSide, YoloTrtSide
from yolotrt.regression.comparison.stages import compare
from yolotrt.regression.darknet import Darknet
from yolotrt.regression.golden import write_golden
from yolotrt.regression.recording import record
from yolotrt.vision.letterbox import network_input, placement
from yolotrt.vision.pictures import read_picture


def pipeline(
    *, bgr=False, scale=1, hwc=False, letterbox=None, resize=None, fill=0.5, exif=True, mean=0
):
    """A user's own preprocessing, which is Darknet's unless told otherwise."""

    def preprocess(path, spec):
        flags = cv2.IMREAD_COLOR | (0 if exif else cv2.IMREAD_IGNORE_ORIENTATION)
        pixels = cv2.imread(str(path), flags)
        spec = spec if letterbox is None else replace(spec, letterbox=letterbox)
        width, height, left, top = placement(spec, *pixels.shape[1::-1])
        if resize:
            inside = resize(pixels, (width, height))[..., ::-1].transpose(2, 0, 1) / 255
        else:
            inside = network_input(
                pixels, replace(spec, letterbox=False, width=width, height=height)
            )
        tensor = np.full((3, spec.height, spec.width), fill, np.float32)
        tensor[:, top : top + height, left : left + width] = inside
        tensor = ((tensor[::-1] if bgr else tensor) - mean) * scale
        return np.ascontiguousarray(tensor.transpose(1, 2, 0) if hwc else tensor)

    return preprocess


def bicubic(pixels, size):
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))


INPUT_FAULTS = [
    ("pjreddie", {"bgr": True}, ["bgr"]),
    ("pjreddie", {"scale": 255}, ["0-255"]),
    ("pjreddie", {"hwc": True}, ["hwc"]),
    ("pjreddie", {"letterbox": False}, ["stretch"]),
    ("alexeyab", {"letterbox": True}, ["letterbox"]),
    ("pjreddie", {"resize": cv2.resize}, ["interpolation"]),
    ("alexeyab", {"resize": bicubic}, ["interpolation"]),
    ("pjreddie", {"fill": 0}, ["fill"]),
    ("pjreddie", {"fill": 128 / 255}, ["fill"]),
    ("pjreddie", {"mean": 0.5, "scale": 2}, ["normalised"]),
    ("pjreddie", {"letterbox": False, "resize": bicubic}, ["stretch", "interpolation"]),
    (
        "pjreddie",
        {"hwc": True, "bgr": True, "resize": cv2.resize, "scale": 255, "fill": 114 / 255},
        ["hwc", "bgr", "interpolation", "0-255", "fill"],
    ),
]


def dumped(model, picture, folder, **arrays):
    np.savez(folder / "dump.npz", **arrays)
    return DumpSide([folder / "dump.npz"], picture, YoloTrtSide(model))


def diagnosis(picture, reference, other):
    departure = compare(picture, reference, other, conf=0.1).departure
    return departure and (departure.name, [cause.name for cause in departure.causes])


def application(model, preprocess, layers=None):
    """From a path to detections, through a user's preprocessing and a user's network."""
    side = YoloTrtSide(model)

    def detect(path):
        tensor = preprocess(path, model.spec).reshape(model.network.input)
        outputs = (layers or side.layers)(tensor)
        return side.finish(tensor, outputs, read_picture(path), 0.1, 0.45).detections

    return detect


def test_without_a_fault_both_pass(small, fork, tmp_path):
    model = small[fork]
    other = dumped(model, DOG, tmp_path, input=pipeline()(DOG, model.spec))
    assert diagnosis(DOG, YoloTrtSide(model), other) is None
    assert verify(golden(fork), application(model, pipeline()))


@pytest.mark.parametrize(
    ("variant", "fault", "causes"),
    INPUT_FAULTS,
    ids=lambda value: "+".join(value) if isinstance(value, dict | list) else None,
)
def test_input_fault(small, variant, fault, causes, tmp_path):
    model = small[variant]
    for picture in (DOG, WIDE):
        other = dumped(model, picture, tmp_path, input=pipeline(**fault)(picture, model.spec))
        assert diagnosis(picture, YoloTrtSide(model), other) == ("network input", causes)
    assert not verify(golden(variant), application(model, pipeline(**fault)))


def test_the_interpolation_is_named_whichever_side_has_it(small, tmp_path):
    model = small["pjreddie"]
    faulty = dumped(model, DOG, tmp_path, input=pipeline(resize=bicubic)(DOG, model.spec))
    for sides in ((YoloTrtSide(model), faulty), (faulty, YoloTrtSide(model))):
        assert "Pillow's BICUBIC" in str(compare(DOG, *sides))


def test_another_picture_is_not_explained_away(small, tmp_path):
    model = small["pjreddie"]
    other = dumped(model, DOG, tmp_path, input=pipeline()(WIDE, model.spec))
    assert diagnosis(DOG, YoloTrtSide(model), other) == ("network input", ["unknown"])


def test_the_black_last_row(small, tmp_path):
    model = load_model(cfg("alexeyab"), small["alexeyab"].weights, size=(32, 416))
    picture = tmp_path / "240.png"
    cv2.imwrite(str(picture), cv2.resize(read_picture(DOG), (60, 240)))
    tensor = network_input(read_picture(picture), model.spec)
    tensor[:, -1] = tensor[:, -2]
    other = dumped(model, picture, tmp_path, input=tensor)
    assert diagnosis(picture, YoloTrtSide(model), other) == ("network input", ["last-row"])


@pytest.fixture
def turned(tmp_path):
    """wide.png as a camera held on its side would store it."""
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(WIDE).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    assert np.array_equal(read_picture(tmp_path / "turned.png"), read_picture(WIDE))
    return tmp_path / "turned.png"


def test_ignored_exif(small, turned, tmp_path):
    model, faulty = small["pjreddie"], pipeline(exif=False)
    other = dumped(model, turned, tmp_path, input=faulty(turned, model.spec))
    assert diagnosis(turned, YoloTrtSide(model), other) == ("network input", ["exif"])
    # The pixels are those recorded, so the golden file holds for this file too.
    shutil.copy(turned, tmp_path / "wide.png")
    shutil.copy(WIDE.with_name("tall.png"), tmp_path)
    assert verify(golden("pjreddie"), application(model, pipeline()), pictures=tmp_path)
    assert not verify(golden("pjreddie"), application(model, faulty), pictures=tmp_path)


def test_a_darknet_without_opencv_departs_at_the_pixels(small, turned, tmp_path):
    model = small["alexeyab"]
    with Darknet(libdarknet("alexeyab")) as darknet:
        reference = DarknetSide(darknet, model)
        if np.array_equal(darknet.decode(DOG), read_picture(DOG)):
            pytest.skip("needs a Darknet built without OpenCV")
        assert diagnosis(turned, reference, YoloTrtSide(model)) == ("decoded pixels", ["exif"])
        comparison = compare(DOG, reference, YoloTrtSide(model))
    assert [cause.name for cause in comparison.departure.causes] == ["decoder"]
    assert {stage.verdict for stage in comparison.stages[1:]} == {"ok"}
    for own_decoder in (False, True):
        with Darknet(libdarknet("alexeyab")) as darknet:
            recorded = record(
                darknet, model, [DOG], seed=SEEDS["alexeyab"], own_decoder=own_decoder
            )
        write_golden(recorded, tmp_path / "golden.json")
        result = verify(tmp_path / "golden.json", runtime="cpu")
        assert result.passed != own_decoder
        assert ("two decoders" in str(result)) == own_decoder


def test_a_picture_saved_again(small, tmp_path):
    model = small["pjreddie"]
    again = read_picture(
        cv2.imencode(".jpg", read_picture(DOG), [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
    )
    other = dumped(model, DOG, tmp_path, pixels=again)
    assert diagnosis(DOG, YoloTrtSide(model), other) == ("decoded pixels", ["resaved"])


def converted(model, index, pads=None, mode=None, slope=None):
    """The layers of a converter that gets one convolution wrong."""
    indexes = range(len(model.network.layers))
    exported = export_onnx(model, outputs=indexes)
    nodes = exported.graph.node
    activation = next(node for node in nodes if node.output[0] == tensor_name(index))
    position, conv = next((i, n) for i, n in enumerate(nodes) if n.output[0] in activation.input)
    if slope:
        activation.attribute[0].f = slope
    else:
        next(each for each in conv.attribute if each.name == "pads").ints[:] = pads
    if mode:
        widths = helper.make_tensor("widths", 7, [8], [0, 0, 1, 1] * 2)
        exported.graph.initializer.append(widths)
        pad = helper.make_node("Pad", [conv.input[0], "widths"], ["padded"], mode=mode)
        conv.input[0] = "padded"
        nodes.insert(position, pad)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    return lambda x: dict(enumerate(y[0] for y in session.run(None, {"input": x[None]})))


@pytest.mark.parametrize(
    ("index", "fault", "cause", "words"),
    [
        (1, {"pads": [0, 0, 1, 1]}, "padding", "asymmetric"),
        (6, {"pads": [0, 0, 1, 1]}, "padding", "asymmetric"),
        (15, {"pads": [1, 0, 1, 2]}, "padding", "asymmetric"),
        (4, {"pads": [2, 2, 0, 0]}, "padding", "asymmetric"),
        (2, {"pads": [0] * 4, "mode": "reflect"}, "padding", "only the border"),
        (4, {"pads": [0] * 4, "mode": "edge"}, "padding", "only the border"),
        (3, {"slope": 0.01}, "activation", "slope"),
    ],
)
def test_layer_fault(small, index, fault, cause, words, tmp_path):
    model = small["pjreddie"]
    layers, tensor = converted(model, index, **fault), pipeline()(DOG, model.spec)
    outputs = {tensor_name(i): output for i, output in layers(tensor).items()}
    other = dumped(model, DOG, tmp_path, input=tensor, **outputs)
    departure = compare(DOG, YoloTrtSide(model), other).departure
    assert departure.name == f"layer {index} [convolutional]"
    assert [each.name for each in departure.causes] == [cause]
    assert words in departure.causes[0].text
    assert not verify(golden("pjreddie"), application(model, pipeline(), layers))


@pytest.mark.parametrize("index", [0, 4, 9, 15])
def test_a_changed_weight(small, index, tmp_path):
    model = small["pjreddie"]
    values = np.fromfile(model.weights, np.float32)
    values[5 + sum(map(count_parameters, model.network.layers[: index + 1])) - 1] += 0.05
    values.tofile(tmp_path / "changed.weights")
    changed = load_model(model.cfg, tmp_path / "changed.weights")
    expected = (f"layer {index} [convolutional]", ["weights"])
    assert diagnosis(DOG, YoloTrtSide(model), YoloTrtSide(changed)) == expected

    layers = YoloTrtSide(changed).layers(pipeline()(DOG, model.spec))
    saved = dumped(model, DOG, tmp_path, **{str(i): output for i, output in layers.items()})
    assert diagnosis(DOG, YoloTrtSide(model), saved) == expected

    result = verify(golden("pjreddie"), weights=changed.weights, runtime="cpu")
    assert "is not the weights file that was recorded" in result.model.problem
    assert not any(check.passed for check in result.pictures)


def test_fp16(small, fork):
    sides = YoloTrtSide(small[fork]), YoloTrtSide(small[fork], precision="fp16")
    comparison = compare(DOG, *sides)
    assert [stage.name for stage in comparison.stages if stage.causes] == [
        "layer 0 [convolutional]"
    ]
    assert [cause.name for cause in comparison.departure.causes] == ["fp16"]
    result = verify(golden(fork), runtime="cpu", precision="fp16")
    assert not result
    assert "--score-tolerance" in str(result)
    assert verify(
        golden(fork), runtime="cpu", precision="fp16", score_tolerance=0.02, box_tolerance=1
    )


def test_fp16_does_not_hide_a_later_fault(small, tmp_path):
    model = small["pjreddie"]
    tensor = pipeline()(DOG, model.spec)
    layers = converted(model, 6, pads=[0, 0, 1, 1])(tensor)
    halves = {str(i): output.astype(np.float16) for i, output in layers.items()}
    comparison = compare(DOG, YoloTrtSide(model), dumped(model, DOG, tmp_path, **halves))
    departures = [
        (stage.name[:7], stage.causes[0].name) for stage in comparison.stages if stage.causes
    ]
    assert departures == [("layer 0", "fp16"), ("layer 6", "padding")]


@pytest.mark.parametrize(
    ("old", "new", "stage", "cause"),
    [("mask=3,4,5", "mask=2,4,5", "boxes", "anchors"), ("nms_kind=greedynms", "", "NMS", "nms")],
)
def test_a_fault_after_the_network(small, old, new, stage, cause, tmp_path):
    model = small["alexeyab"]
    (tmp_path / "other.cfg").write_text(model.cfg.read_text().replace(old, new))
    other = YoloTrtSide(load_model(tmp_path / "other.cfg", model.weights))
    assert diagnosis(DOG, YoloTrtSide(model), other) == (stage, [cause])
    assert not verify(golden("alexeyab"), model=tmp_path / "other.cfg", runtime="cpu")


def test_a_stretched_inputs_boxes_are_mapped_back_as_stretched(small, tmp_path):
    model = small["pjreddie"]
    stretching = load_model(model.cfg, model.weights, darknet="alexeyab")
    other = dumped(model, DOG, tmp_path, input=pipeline(letterbox=False)(DOG, model.spec))
    _, theirs = compare(DOG, YoloTrtSide(stretching), other, conf=0.5).outcomes
    expected = YoloTrtSide(stretching).run(read_picture(DOG), 0.5, 0.45).detections
    np.testing.assert_allclose(theirs.detections.xyxy, expected.xyxy, atol=0.05)
