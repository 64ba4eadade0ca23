"""The plain export: every opset, batch and precision gives Darknet's numbers."""

import json

import numpy as np
import onnx
import pytest

from tests.networks.kinds import LAYERS, PICTURES, assert_recorded_layers
from yolotrt.errors import YoloTrtError
from yolotrt.export import export_onnx
from yolotrt.vision.letterbox import network_input

OPSETS = range(7, 22)


def inputs(model):
    return np.stack([network_input(picture, model.spec) for picture in PICTURES])


def shape(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("name", LAYERS)
def test_every_opset_is_valid_and_gives_darknets_layers(name, opset, models, session):
    model = models[name]
    onnx.checker.check_model(export_onnx(model, opset), full_check=True)
    graph = export_onnx(model, opset, outputs=range(len(model.network.layers)))
    onnx.checker.check_model(graph, full_check=True)
    outputs = session(graph).run(None, {"input": inputs(model)[:1]})
    assert_recorded_layers(name, model, [output[0] for output in outputs])


@pytest.mark.parametrize(
    ("opsets", "operator", "given", "attributes"),
    [
        ((7, 8), "Upsample", [True], {"mode", "scales"}),
        ((9,), "Upsample", [True, True], {"mode"}),
        ((10,), "Resize", [True, True], {"mode"}),
        ((11, 12), "Resize", [True, True, True], None),
        (range(13, 22), "Resize", [True, False, True], None),
    ],
)
def test_upsampling_takes_the_form_of_each_opset(opsets, operator, given, attributes, models):
    attributes = attributes or {"mode", "coordinate_transformation_mode", "nearest_mode"}
    for opset in opsets:
        nodes = export_onnx(models["classic"], opset).graph.node
        nodes = [node for node in nodes if node.op_type in ("Upsample", "Resize")]
        assert {node.op_type for node in nodes} == {operator}
        assert [bool(name) for name in nodes[-1].input] == given
        assert {attribute.name for attribute in nodes[-1].attribute} == attributes


@pytest.mark.parametrize("opset", OPSETS)
def test_the_ir_version_is_the_opsets_lowest_and_at_least_4(opset, models):
    graph = export_onnx(models["softmax"], opset)
    assert [(entry.domain, entry.version) for entry in graph.opset_import] == [("", opset)]
    released = [row[1] for row in onnx.helper.VERSION_TABLE if row[2] >= opset]
    assert graph.ir_version == max(min(released), 4)


def test_the_defaults_are_opset_17_and_one_picture(models):
    graph = export_onnx(models["softmax"])
    assert graph.opset_import[0].version == 17
    assert [(x.name, shape(x)) for x in graph.graph.input] == [("input", [1, 3, 24, 28])]
    assert [(x.name, shape(x)) for x in graph.graph.output] == [("layer2", [1, 16, 12, 14])]


@pytest.mark.parametrize("name", LAYERS)
def test_tensors_are_named_by_layer(name, models, session):
    model = models[name]
    graph = export_onnx(model)
    heads = [head.index for head in model.network.heads]
    assert [output.name for output in graph.graph.output] == [f"layer{i}" for i in heads]
    needed = [layer for layer in model.network.needed_for(heads) if layer.kind == "convolutional"]
    graph.graph.output.extend(onnx.ValueInfoProto(name=f"layer{x.index}") for x in needed)
    tensor = {"input": inputs(model)[:1]}
    for layer, found in zip(needed, session(graph).run(None, tensor)[len(heads) :], strict=True):
        (alone,) = session(export_onnx(model, outputs=[layer.index])).run(None, tensor)
        np.testing.assert_allclose(found, alone, atol=1e-4)


@pytest.mark.parametrize("opset", [7, 21])
@pytest.mark.parametrize(("batch", "count"), [(3, 3), ("dynamic", 1), ("dynamic", 5)])
@pytest.mark.parametrize("name", LAYERS)
def test_a_picture_gives_the_same_in_any_batch(name, batch, count, opset, models, session):
    model = models[name]
    graph = export_onnx(model, opset, batch, outputs=range(len(model.network.layers)))
    onnx.checker.check_model(graph, full_check=True)
    declared = {shape(value)[0] for value in (*graph.graph.input, *graph.graph.output)}
    assert declared == {"batch" if batch == "dynamic" else batch}
    outputs = session(graph).run(None, {"input": inputs(model)[[1] * (count - 1) + [0]]})
    assert_recorded_layers(name, model, [output[-1] for output in outputs])


@pytest.mark.parametrize("opset", [7, 10, 11, 17, 21])
@pytest.mark.parametrize("name", LAYERS)
def test_fp16_halves_the_weights_and_keeps_float32_ends(name, opset, models, session):
    model = models[name]
    full, half = (export_onnx(model, opset, precision=kind) for kind in ("fp32", "fp16"))
    onnx.checker.check_model(half, full_check=True)
    assert (half.graph.input, half.graph.output) == (full.graph.input, full.graph.output)
    kernels = [constant for constant in half.graph.initializer if len(constant.dims) == 4]
    assert {kernel.data_type for kernel in kernels} == {onnx.TensorProto.FLOAT16}
    tensor = {"input": inputs(model)[:1]}
    outputs = (session(graph).run(None, tensor) for graph in (full, half))
    for exact, rounded in zip(*outputs, strict=True):
        assert 0 < np.abs(rounded - exact).max() < 0.02 * np.abs(exact).max()


def test_the_metadata_says_how_to_decode(models):
    described = export_onnx(models["sampling"]).metadata_props
    assert {entry.key: json.loads(entry.value) for entry in described} == {
        "kind": "heads",
        "names": ["0", "1", "2"],
        "darknet": "alexeyab",
        "size": [48, 40],
        "letterbox": True,
        "resize": "darknet",
        "whole_pixels": False,
        "head_kind": "new_coords",
        "heads": [
            {"output": output, "anchors": anchors, "scale_x_y": 2.0, "shift": 0.0}
            for output, anchors in (
                ("layer37", [[16 / 48, 20 / 40], [28 / 48, 22 / 40]]),
                ("layer40", [[6 / 48, 8 / 40], [12 / 48, 9 / 40]]),
            )
        ],
        "conf": 0.25,
        "iou": 0.45,
        "nms_beta": 0.9,
    }


def test_an_export_is_reproducible(models):
    first, second = (export_onnx(models["merging"]).SerializeToString() for _ in range(2))
    assert first == second


@pytest.mark.parametrize("outputs", [[3], [-1], ["layer1"]])
def test_outputs_must_be_layers(outputs, models):
    with pytest.raises(YoloTrtError, match="layer numbers from 0 to 2"):
        export_onnx(models["softmax"], outputs=outputs)
