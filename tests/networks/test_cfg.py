"""Cfgs as people write them give Darknet's result, and doubtful ones one clear line."""

import re

import pytest

from tests.networks.writing import HEAD, NET, write_cfg
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.network import read_cfg
from yolotrt.errors import YoloTrtError

ANCHORS = "anchors=6,8,12,9,16,20,28,22"
HARMLESS = {
    "CRLF": ("\n", "\r\n"),
    "CRLF converted twice": ("\n", "\r\r\n"),
    "byte-order mark": ("# What", "\ufeff# What"),
    "tabs": ("=", "\t=\t"),
    "indentation": ("\n", "  \n\t "),
    "no blank lines": ("\n\n", "\n"),
    "lines of no-break spaces": ("\n\n", "\n\xa0\n"),
    "comment after a number": ("size=3", "size=3 # was 5, then size=7"),
    "semicolon comment": ("filters=8", "; filters=9\nfilters=8;"),
    "comment after a section": ("]", "] # [maxpool], a=b"),
    "comment after layers": ("layers=-1,2", "layers = -1, 2 ###P4"),
    "comment with commas after mask": ("mask=2,3", "mask=2,3 # was 1,2"),
    "comment after relu": ("activation=relu", "activation=relu # which Darknet falls back on"),
    "non-ASCII comments": ("[net]", "# 训练 größe \u2028 x\x85y\n[net]"),
    "trailing comma in anchors": (ANCHORS, ANCHORS + ", "),
    "spaced and decimal anchors": (ANCHORS, "anchors =  6.0, 8.,  12,9,  +16,2e1,  28,22.00"),
    "surplus anchors": (ANCHORS, ANCHORS + ",30,30"),
    "conv alias": ("[convolutional]", "[conv]"),
    "max alias": ("[maxpool]", "[max]"),
    "avg alias": ("[avgpool]", "[avg]"),
    "network alias": ("[net]", "[network]"),
    "training batch": ("[net]", "[net]\nbatch=64\nsubdivisions=16\nsteps=400,450\npolicy=steps"),
    "batch of two": ("[net]", "[net]\nbatch=2"),
    "training keys": ("num=4", "num=4\njitter=.3\nrandom=1\nignore_thresh = .7\nmax=200"),
    "stray keys of stock cfgs": ("width=38", "width=38\nmax_epochs=35"),
    "training keys out of place": ("num=4", "num=4\nflip=0\nmax_batches=6000"),
    "stray key in a layer": ("size=3", "size=3\nbeta1=0.6"),
    "the first duplicate wins": ("width=38", "width=38\nwidth=64"),
    "switches that are off": ("[convolutional]", "[convolutional]\nxnor=0\ndilation=1"),
    "pad overrides padding": ("pad=1", "pad=1\npadding=7"),
    "pad=0 leaves padding": ("padding=2", "pad=0\npadding=2"),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_an_ordinary_cfg_gives_the_clean_result(change, files):
    files.edit(*HARMLESS[change], count=-1)
    files.assert_clean_result()


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "cp1251"])
def test_comments_may_be_in_any_encoding(encoding, files):
    files.cfg.write_bytes("# Сеть\n".encode(encoding) + files.cfg.read_bytes().rstrip())
    files.assert_clean_result()


@pytest.mark.parametrize(
    "name", ["my model (1).CFG", "模型.cfg.txt", "v1.1.cfg", "cfg", "x.engine"]
)
def test_a_cfg_may_have_any_name(name, files):
    files.cfg.rename(name)
    files.assert_clean_result("--model", name, "--weights", "m.weights")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "activation=linear",
            "activation=linear # note",
            "as relu, not linear; write activation=relu if .* else activation=linear",
        ),
        (
            "activation=leaky",
            "activation=Leaky",
            "as relu, not leaky; write activation=relu if .* else activation=leaky",
        ),
        ("activation=leaky", 'activation="leaky"', "as relu, not leaky"),
        ("activation=leaky", "activation=leaky\xa0", r"leaky\\xa0' as relu, not leaky"),
        ("activation=leaky", "\xa0activation=leaky", r"unknown key '\\xa0activation'"),
        ("layers=-1,2", "layers=-1,2,", "layer 0; write layers=-1,2,0 if .* else layers=-1,2$"),
        ("layers=-1,2", "layers=-1,2 # was -1,8", "layers=-1,2,8 if .* else layers=-1,2$"),
        ("from=2", "from=2,", "write from=2,0 if .* else from=2$"),
        ("mask=2,3", "mask=2,3,", "anchor 0; write mask=2,3,0 if .* else mask=2,3$"),
        (ANCHORS, "anchors=6,8 12,9,16,20,28,22", "as 812; write 812 if .* else put a comma"),
        ("filters=8", "filters=8.9", "'8.9' in filters as 8; write that if"),
        ("filters=8", "filters=1e1", "'1e1' in filters as 1; write that if"),
        ("filters=8", "filters=(2+5)*2", "filters needs a number, not"),
        ("filters=8", "filters=", "filters needs a number, not ''"),
        ("filters=8", "filters=８", "filters needs a number"),
        ("batch_normalize=1", "batch_normalize", "in place of key=value"),
        ("batch_normalize=1", "batchnorm=1", "did you mean batch_normalize"),
        ("pad=1", "pda=1", "did you mean pad"),
        ("filters=8", "filter=8", "did you mean filters"),
        ("filters=8", "filters: 8", "in place of key=value .*; correct the line"),
        ("batch_normalize=1", "batch_normalize=true", "needs a number, not 'true'"),
        ("stride=2", "stride=0", "stride=0 is out of range; set stride to a number from 1 to"),
        ("classes=2", "classes=3", "needs filters=16 in the layer before .* which has 14; set"),
        ("mask=2,3", "mask=3,4", "uses anchors 3 to 4, but num=4 .*; correct mask"),
        (ANCHORS, "anchors=-6,8,12,9,16,20,28,22", "cannot be negative"),
        ("activation=leaky", "activation=leaki", "for relu.; did you mean leaky"),
        ("activation=leaky", "activation=silu", "unknown one for relu.; silu is swish in Darknet"),
        ("activation=leaky", "activation=\x1b[2J", r"\\x1b.2J' is not supported"),
        ("batch_normalize=1", "batch_normalise=1", "did you mean batch_normalize.*remove it"),
        ("stride=2", "Stride=2", "unknown key 'Stride' in .maxpool.; did you mean stride"),
        ("[maxpool]", "[MaxPool]", "unknown layer '.MaxPool.'; did you mean maxpool"),
        ("[maxpool]", "[maxpool", "in place of key=value or a .section."),
        ("layers=-1,2", "layers=-1,99", "layers=99 points ahead; this is layer 51"),
        ("layers=-1,2", "layers=-99", "points before the first layer"),
        ("layers=-1,2", "layers=-1,0", "unequal sizes: layer 50 is 20x16x4 and layer 0 is 38x30x8"),
        ("groups=2", "groups=3", "must divide both the 8 input channels and the 8 filters"),
        ("width=38", "Width=38", "unknown key 'Width' in .net.; did you mean width"),
        ("channels=3", "channels=4", "pictures have 1 or 3"),
    ],
)
def test_a_doubtful_line_is_named_with_its_cause_and_remedy(old, new, message, files):
    line = files.line_of(old)
    files.edit(old, new)
    refusal = files.refusal()
    assert refusal.startswith(f"m.cfg:{line}: ")
    assert re.search(message, refusal), refusal


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "does not start with [net]"),
        (b"[convolutional]\n", "does not start with [net]"),
        (b"<!DOCTYPE html>\n<html>", "give a Darknet cfg"),
        ("[net]\nwidth=32\n".encode("utf-16"), "saved as UTF-8"),
        (b"classes=2\nnames=obj.names\n", "give a Darknet cfg"),
        (b"[net]\nheight=32\nchannels=3\n", "[net] has no width; set width"),
        (b"[net]\nwidth=32\nheight=32\nchannels=3\n", "not a detection model"),
    ],
)
def test_another_kind_of_file_is_refused(content, message, files):
    files.cfg.write_bytes(content)
    refusal = files.refusal()
    assert refusal.startswith("m.cfg") and message in refusal


def test_a_missing_or_misspelt_model_lists_the_choices(files):
    assert "did you mean yolov3-tiny?" in files.refusal("--model", "yolov3_tiny")
    assert "cannot be read: Is a directory" in files.refusal("--model", ".")


BLURRED = "conv size=3 pad=1 stride=2 antialiasing=1"
REGION = "region classes=2"


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (["conv xnor=1"], "xnor in .conv. is not supported"),
        (["conv binary=1"], "binary in .conv. is not supported"),
        (["conv coordconv=1"], "coordconv in .conv. is not supported"),
        (["conv dontload=1"], "dontload in .conv. is not supported"),
        (["conv activation=normalize_channels_softmax"], "normalize_channels is not supported"),
        (["maxpool maxpool_zero_nonmax=1"], "maxpool_zero_nonmax in .maxpool. is not supported"),
        (["reorg reverse=1"], "reverse in .reorg. is not supported"),
        (["crnn"], ".crnn. is not supported; recurrent"),
        (["conv_lstm"], ".conv_lstm. is not supported; recurrent"),
        (["contrastive"], "only training; delete the section"),
        (["conv filters=7", f"{REGION} tree=9k.tree"], "YOLO9000"),
        (["conv filters=7", f"{REGION} coords=5"], "set coords to 4"),
        (["conv size=3 dilation=2"], "as if it had no dilation"),
        (["conv size=2 pad=1 dilation=2"], "as if it had no dilation"),
        ([BLURRED, "route layers=-1"], "antialiased layer 0 .* an .empty. placed after it"),
        (["maxpool stride=2 antialiasing=1", "shortcut from=0"], "antialiased layer 0"),
        (["conv size=33"], "window is larger than its 32x24x3 input"),
        (["maxpool size=2 padding=6"], "whole windows outside the input"),
        (["upsample stride=0"], "the limit is 1 to"),
        (["upsample stride=-5"], "stride of 5 does not divide"),
        (["conv", "route"], ".route. has no layers"),
        (["conv filters=3", "route layers=0 groups=2"], "does not divide layer 0's 3 channels"),
        (["conv", "conv filters=2 share_index=0"], "share_index needs a convolution of the same"),
        (["conv", "shortcut from=0 weights_type=per_channel"], "needs weights_normalization"),
        (["conv", "conv filters=2", "sam from=0"], "needs a previous layer of 32x24x1"),
        (HEAD, "reads the output of the head at layer 1"),
        (["conv filters=6", "yolo classes=1", "route layers=0"], "all heads need the same"),
        (["conv filters=7", REGION, "route layers=0"], "another kind"),
        (["conv filters=7", "yolo classes=2 nms_kind=greedy_nms"], "did you mean greedynms"),
    ],
)
def test_what_is_not_handled_is_refused_by_name(sections, message, tmp_path):
    with pytest.raises(YoloTrtError, match=rf"model.cfg:\d+: .*{message}"):
        read_cfg(write_cfg(tmp_path, NET, *sections, *HEAD))


@pytest.mark.parametrize(
    ("size", "sides"),
    [
        (None, (416, 416)),
        (608, (608, 608)),
        ("608", (608, 608)),
        ("544x288", (544, 288)),
        (" 544 X 288 ", (544, 288)),
        ("544×288", (544, 288)),
        ((544, 288), (544, 288)),
    ],
)
def test_a_size_is_width_first(size, sides):
    network = read_cfg(BUILT_IN["yolov3-tiny"].cfg, size)
    assert (network.input.width, network.input.height) == sides
    assert network.heads[0].shape[1:] == (sides[1] // 32, sides[0] // 32)


@pytest.mark.parametrize(
    ("size", "message"),
    [
        ("420", "do not allow the size 420x420; use multiples of 32, such as 416x416"),
        ("640x360", "do not allow the size 640x360; use multiples of 32, such as 640x352"),
        ("8", "such as 32x32"),
        ("8191", "the limit is 1 to 1,073,741,824 values"),
        ("0", "the limit is 1 to 8192 pixels a side"),
        ("416,416", "is not like 608, or 544x288"),
        ("416.0", "is not like 608"),
        ("", "is not like 608"),
    ],
)
def test_a_size_that_does_not_fit_is_refused_before_any_download(size, message, files):
    assert message in files.refusal("--model", "yolov3", "--weights", "absent", "--size", size)


def test_a_misspelt_classes_is_not_taken_for_the_default(files):
    files.edit("classes=2", "clases=2")
    assert "did you mean classes?" in files.refusal()
    files.edit("clases=2", "")
    assert "classes=20 (the default, as the key is missing)" in files.refusal()


def test_a_fault_of_the_cfg_is_not_blamed_on_the_size(files):
    files.edit("classes=2", "classes=3")
    assert "needs filters=16" in files.refusal("--size", "46x30")
