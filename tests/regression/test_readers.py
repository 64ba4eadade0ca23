"""Golden files and AlexeyAB's output, as people save them and as they get damaged."""

import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.goldens import FOLDER
from tests.regression.small import NAMES, RECORDED, SEEDS, TALL, WIDE, cfg, golden
from yolotrt import YoloTrtError
from yolotrt.regression import verify
from yolotrt.regression.formats import read_output
from yolotrt.regression.golden import read_golden, write_golden

OUT = (FOLDER / "alexeyab" / "out.json").read_text()
EXT_OUTPUT = (FOLDER / "alexeyab" / "ext_output.txt").read_text()
GOLDEN = golden("alexeyab").read_text()

# As the first release wrote it. This text stays as it is, whatever later versions add.
VERSION_1 = """{
  "format": "yolotrt-golden", "version": 1, "source": "libdarknet", "darknet": "pjreddie",
  "conf": 0.5, "iou": 0.45, "rounding": {"score": 0.0, "pixels": 0.0},
  "model": {"cfg": "m/my.cfg", "weights": "m/my.weights", "size": [544, 288],
            "cfg_sha256": "HASH", "weights_sha256": "HASH"},
  "names": ["cat", "犬"],
  "pictures": [{"path": "../a.jpg", "sha256": "HASH", "width": 768, "height": 576,
                "detections": [[0, "cat", 0.5, 1, 2, 3, 4], [1, "犬", 0.75, -1.5, 2, 3, 4e2]]}]
}""".replace("HASH", "ab" * 32)

SAVINGS = {
    "as it is": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "trimmed": lambda text: re.sub(r" +$", "", text, flags=re.MULTILINE),
    "spaces for tabs": lambda text: text.expandtabs(),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n") + "\n",
}


def saved(folder, text, name="file"):
    (folder / name).write_bytes(text.encode(errors="surrogatepass"))
    return folder / name


def test_version_1_opens(tmp_path):
    read = read_golden(saved(tmp_path, VERSION_1))
    assert (read.model.cfg, read.model.size) == (tmp_path / "m" / "my.cfg", (544, 288))
    assert read.pictures[0].path == tmp_path.parent / "a.jpg"
    best = {"class_id": 1, "class_name": "犬", "confidence": 0.75, "xyxy": [-1.5, 2, 3, 400]}
    assert read.pictures[0].detections.to_dicts()[0] == best


def test_what_the_first_release_wrote_opens_whole(small, tmp_path, caplog):
    caplog.set_level("INFO", "yolotrt")
    original = RECORDED / "odd-names.json"
    copy = shutil.copy(original, tmp_path)
    write_golden(read_golden(copy), tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == original.read_bytes()
    try:
        shutil.copy(WIDE, tmp_path / "caf\udce9 写真.png")
    except (OSError, UnicodeError):
        pytest.skip("needs a file system whose names may be any bytes")
    shutil.copy(small["pjreddie"].cfg, tmp_path / "mod\udce8le.cfg")
    shutil.copy(small["pjreddie"].weights, tmp_path / "mod\udce8le.weights")
    result = verify(copy, runtime="cpu")
    assert result and result.pictures[0].match.matched
    assert r"mod\udce8le" in caplog.text  # spelt out, since no UTF-8 log can hold the byte


@pytest.mark.parametrize(
    "saving",
    [
        *SAVINGS.values(),
        lambda text: json.dumps(json.loads(text) | {"note": "ours"}, sort_keys=True),
        lambda text: text.replace('"wide.png"', '"./wide.png"').replace('": 161', '": 161.0'),
    ],
)
def test_a_golden_file_survives_saving(saving, tmp_path):
    write_golden(read_golden(saved(tmp_path, saving(GOLDEN))), tmp_path / "again")
    assert (tmp_path / "again").read_text() == GOLDEN


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version 2.*upgrade yolotrt"),
        ("yolotrt-golden", "coco", "is not a golden file"),
        ("4e2]]}]\n}", "4e2]]", "is not valid JSON"),
        ("0.75", "NaN", r"pictures\[0\].detections\[1\]\[2\]: expected `float`"),
        ("0.75", '"0,75"', "expected `float`, got `str`"),
        ('[1, "犬"', '[2, "犬"', "from 0 to 1, got 2"),
        (", 4e2]", "]", "`array` of length 7"),
        ('"conf": 0.5,', "", "missing required field `conf`"),
        ('"pictures": [', '"pictures": [], "old": [', "pictures: expected `array` of length >= 1"),
        ("pjreddie", "hank", "one of pjreddie"),
        ("../a.jpg", r"a\u0000", r"pictures\[0\].path: expected a path"),
        (VERSION_1, OUT, "record --import"),
        (VERSION_1, EXT_OUTPUT, "record --import"),
        (VERSION_1, "[" * 100_000, "is not valid JSON"),
    ],
    ids=lambda text: text[:16],
)
def test_a_bad_golden_file_is_refused_with_its_place(old, new, message, tmp_path):
    with pytest.raises(YoloTrtError, match=message):
        read_golden(saved(tmp_path, VERSION_1.replace(old, new)))


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("text", [OUT, EXT_OUTPUT], ids=["out", "ext_output"])
def test_darknets_output_survives_saving(text, saving, tmp_path):
    clean = read_output(saved(tmp_path, text), NAMES)
    assert sum(len(rows) for *_, rows in clean.entries) == OUT.count("class_id")
    assert read_output(saved(tmp_path, SAVINGS[saving](text)), NAMES) == clean


def test_json_that_a_formatter_wrote_is_not_escaped_twice(tmp_path):
    frames = json.loads(re.sub(r'"name":".*", "rel', '"rel', OUT))
    frames[0]["filename"] = 'data\\new "1".png'
    for options in ({"indent": 1}, {"separators": (",", ":")}, {"sort_keys": True}):
        output = read_output(saved(tmp_path, json.dumps(frames, **options)), NAMES)
        assert output.entries[0].name == 'data\\new "1".png'


@pytest.fixture
def imported(cli, tmp_path):
    def run(text, *arguments, names=NAMES):
        saved(tmp_path, "\n".join(names), "n.names")
        options = ["--model", cfg("alexeyab"), "--seed", SEEDS["alexeyab"], "--names=n.names"]
        return cli("record", *arguments, "--import", saved(tmp_path, text), "-o=g.json", *options)

    return run


@pytest.mark.parametrize("text", [OUT, EXT_OUTPUT], ids=["out", "ext_output"])
def test_imported_output_verifies_within_its_rounding_and_no_further(text, imported):
    Path("new").mkdir()
    shutil.copy(WIDE, "new/犬 1.png")
    text = text.replace("wide.png", "new\\犬 1.png").replace("traffic light", "信号")
    assert imported(text, TALL, names=[NAMES[0], "信号", NAMES[2]])[0] == 0
    result = verify("g.json", runtime="cpu")
    assert result, str(result)
    assert sum(check.match.matched for check in result.pictures) == OUT.count("class_id")
    assert result.tolerance.score < 0.0052 and result.tolerance.pixels < 1.06
    assert not verify("g.json", runtime="cpu", size=(64, 128))


def test_classes_that_darknet_hides_are_not_extra(imported):
    shown = "\n".join(line for line in EXT_OUTPUT.split("\n") if not line.startswith("traffic"))
    imported(shown, WIDE, TALL, names=[NAMES[0], "dont_show", NAMES[2]])
    assert verify("g.json", runtime="cpu")


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (OUT, [], "names the picture wide.png, which is not here"),
        (OUT[:-10], [], "is not valid JSON"),
        (OUT, [WIDE, TALL, "--conf", 0.5], "give Darknet's -thresh as --conf"),
        (OUT.replace('"class_id":2', '"class_id":79'), [], "class_id: expected .* 0 to 2"),
        (re.sub(' "filename.*\n', "", OUT), [], "has no `filename`"),
        (re.sub(r"\t.*", "", EXT_OUTPUT), [], "file:8: .* with -ext_output"),
        (EXT_OUTPUT[:-30], [], "is not a whole detection"),
        (EXT_OUTPUT.replace("traffic", "neon"), [], "no classes called 'neon light'"),
        ("[\n\n]", [], "holds no picture's results"),
        ("", [], "holds no picture's results"),
    ],
    ids=range(10),
)
def test_bad_output_gets_one_line(text, arguments, message, imported):
    status, _, error = imported(text, *arguments)
    assert (status, error.count("\n")) == (1, 1)
    assert re.search(message, error)


TOKEN = re.compile(r'"[^"\n]*"|[-\d.]+|.', re.DOTALL)
JUNK = st.text(max_size=4) | st.sampled_from(
    [
        *("null", "true", "[]", "{}", '""', "-1", "0", "1.5", "NaN", "-Infinity", "1e39", "1e999"),
        *("9" * 400, "9" * 5000, r'"\ud800"', r'"\u0000"', '"\n"', '"/"', '"' + "a/" * 3000 + '"'),
    ]
)


@st.composite
def damaged(draw, text):
    tokens = TOKEN.findall(text)
    values = [i for i, token in enumerate(tokens) if token[0] in '"-0123456789']
    for _ in range(draw(st.integers(1, 3))):
        tokens[draw(st.sampled_from(values) | st.integers(0, len(tokens) - 1))] = draw(JUNK)
    return "".join(tokens[: draw(st.none() | st.integers(0, len(tokens)))])


@given(damaged(VERSION_1) | damaged(OUT) | damaged(EXT_OUTPUT))
def test_readers_give_a_result_or_one_line(tmp_path_factory, text):
    path = saved(tmp_path_factory.getbasetemp(), text, "damaged")
    for reader in (read_golden, lambda path: read_output(path, NAMES)):
        try:
            assert reader(path).source
        except YoloTrtError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
