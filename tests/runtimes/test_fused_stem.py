"""The kernels that run the first layers in FP16."""

import struct
from contextlib import closing

import numpy as np
import pytest

from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.regression.seeded import write_weights
from yolotrt.runtimes import trace
from yolotrt.runtimes.gpu import kernels, machine
from yolotrt.runtimes.gpu.compiler import machine_code
from yolotrt.runtimes.gpu.tensorrt.fused_stem import CAPABILITY, fused_stem, fused_stem_end

CFG = """
[net]
width=204
height=170
channels={channels}
{convolution} filters=32 size=3
{convolution} filters=64 size=3 stride=2
{convolution} filters=32 size=1
{convolution} filters=64 size=3
[shortcut] from=-3 activation=linear
{convolution} filters=128 size=3 stride=2
{convolution} filters=64 size=1
{convolution} filters=128 size=3
[shortcut] from=-3 activation=linear
{convolution} filters=64 size=1
{convolution} filters=128 size=3
[shortcut] from=-3 activation=linear
{convolution} filters=6 size=1
[yolo] classes=1 anchors=9,9
"""


def cfg_file(folder, old="", new="", activation="leaky", channels=3):
    convolution = f"[convolutional] batch_normalize=1 pad=1 activation={activation}"
    text = CFG.replace(old, new, 1).format(convolution=convolution, channels=channels)
    (path := folder / "front.cfg").write_text(text.replace(" ", "\n"))
    return path


def test_the_built_in_models():
    ends = {name: fused_stem_end(read_cfg(entry.cfg), set()) for name, entry in BUILT_IN.items()}
    assert ends == {
        "yolov3": 11,
        "yolov3-spp": 11,
        "yolov4": 1,
        "yolov3-tiny": None,
        "yolov4-tiny": None,
    }


@pytest.mark.parametrize(
    ("old", "new", "end"),
    [
        ("", "", 11),
        ("filters=128 size=3 stride=2", "filters=128 size=5 stride=2", 4),
        ("filters=64 size=1", "filters=32 size=1", 5),
        ("from=-3", "from=-3 beta=0.5", 1),
        ("from=-3", "from=-2", 1),
        ("activation=linear", "activation=relu", 1),
        ("filters=32 size=1", "filters=32 size=1 groups=2", 1),
        ("filters=32 size=1", "filters=48 size=1", 1),
        ("activation=linear", "activation=linear [route] layers=-1,2", 1),
        ("activation=linear", "activation=linear [route] layers=0", None),
        ("stride=2", "stride=1", None),
        ("stride=2", "stride=2 dilation=2", None),
        ("filters=32 size=3", "filters=32 size=3 antialiasing=1", None),
    ],
)
def test_only_what_the_kernels_compute_is_given_to_them(old, new, end, tmp_path):
    assert fused_stem_end(read_cfg(cfg_file(tmp_path, old, new)), set()) == end


@pytest.mark.parametrize(("unfit", "end"), [({0}, None), ({3}, 1), ({5}, 4), ({11}, 8), ({12}, 11)])
def test_layers_that_overflow_fp16_are_left_to_the_engine(unfit, end, tmp_path):
    assert fused_stem_end(read_cfg(cfg_file(tmp_path)), unfit) == end


def outputs(model, last, scale, batches):
    """What the kernels write for each batch of two pictures, always in the same memory."""
    from yolotrt.runtimes.gpu import launching, upload
    from yolotrt.runtimes.gpu.driver import Context, check, driver, new_stream
    from yolotrt.runtimes.gpu.memory import DeviceMemory

    spec, shape = model.spec, model.network.shape(last)
    vector = 32 if scale else shape.channels
    preprocessing, weights = fused_stem(model.network, model.parameters, last, scale)
    form = kernels.Binding("", np.dtype(np.int8 if scale else np.float16), (2, *shape), True)
    code = machine_code(
        kernels.source(spec, preprocessing, kernels.Postprocessing(), form, [form]),
        machine.find_gpus()[0].capability,
    )
    with closing(Context(0)) as context, context:
        stream = new_stream(context)
        uploader = upload.Uploader(spec, context, stream)
        settings = DeviceMemory(context, 32 + 2 * upload.PICTURE.size)
        output = DeviceMemory(context, form.nbytes)
        calls = launching.Calls(launching.Kernels(context, code, weights), stream, 2, settings)
        calls.preprocessing(preprocessing, output.address)
        for pictures in batches:
            sent = [uploader.send(upload.find_layout(p, spec, context), stream) for p in pictures]
            data = struct.pack("<fiq2Q", 0, 2, 0, 0, 0) + b"".join(p.description for p in sent)
            check(driver.cuMemcpyHtoDAsync(settings.address, data, len(data), stream))
            calls.enqueue()
            check(driver.cuStreamSynchronize(stream))
            planes = np.empty((2, shape.channels // vector, *shape[1:], vector), form.dtype)
            check(driver.cuMemcpyDtoH(planes, output.address, planes.nbytes))
            yield planes.transpose(0, 1, 4, 2, 3).reshape(form.shape) * np.float32(scale or 1)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("activation", "channels", "last", "step"),
    [
        ("leaky", 3, 11, None),
        ("leaky", 3, 4, 0.05),
        ("relu", 3, 11, 0.05),
        ("mish", 3, 1, None),
        ("swish", 1, 5, None),
    ],
)
def test_they_agree_with_float32_whatever_came_before(activation, channels, last, step, tmp_path):
    if machine.find_gpus()[0].capability < CAPABILITY:
        pytest.skip("this GPU runs these layers in the engine")
    cfg = cfg_file(tmp_path, "[net]", "[net] letter_box=1", activation, channels)
    write_weights(read_cfg(cfg), cfg.with_suffix(".weights"), 0, "alexeyab")
    model, random = load_model(cfg), np.random.default_rng(0)
    shapes = [(30, 300), (30, 300), (99, 200), (170, 204), (30, 300), (200, 9), (200, 90), (2, 99)]
    pictures = [
        random.integers(0, 256, (*shape, 3) if channels == 3 else shape, np.uint8)
        for shape in shapes
    ]
    expected = np.array([trace(model, picture, "cpu").layers[last] for picture in pictures])
    if step:
        expected = expected.clip(-128 * step, 127 * step)
    found = np.array(list(outputs(model, last, step, zip(pictures, pictures[::-1], strict=True))))
    # A few roundings to FP16's 11 bits, and then half a step.
    limit = np.abs(expected).max() * 2**-8 + (step or 0) / 2
    assert np.abs(found[:, 0] - expected).max() < limit
    assert np.abs(found[:, 1] - expected[::-1]).max() < limit
