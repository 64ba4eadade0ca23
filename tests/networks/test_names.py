"""Names files, and the .data files that point to them."""

from pathlib import Path

import pytest

NAMES = ("traffic light", "猫")


@pytest.mark.parametrize(
    "text",
    [
        "traffic light\n猫\n",
        "traffic light\n猫",
        "traffic light \n猫\t",
        "traffic light\r\n猫\r\n",
        "\ufefftraffic light\r\n猫",
        "traffic light\n猫\n\n \n\t\n",
    ],
)
def test_an_ordinary_names_file_beside_the_cfg_is_used(text, files):
    files.names.write_bytes(text.encode())
    files.assert_clean_result(names=NAMES)


@pytest.mark.parametrize(
    "names",
    [
        ("", "after a blank line"),
        ("# not a comment", "a,b;c=d"),
        ('<b>"x"</b> & \\n', "قطة 🐈"),
        ("a\u2028b", "c\x0cd"),
        ("1", "0"),
        ("same", "same"),
    ],
)
def test_a_name_is_its_whole_line(names, files):
    Path("labels.txt").write_bytes("\n".join(names).encode())
    files.assert_clean_result("--names", "labels.txt", names=names)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a\n", "has 1 names for the model's 2 classes; give the names file"),
        (b"a\nb\nc\n", "has 3 names for the model's 2 classes"),
        (b"a\n\nb\n", "has 3 names"),
        (b"", "has 0 names"),
        ("a\nb\n".encode("utf-16"), "is not UTF-8 text; save it as UTF-8"),
        ("猫\n狗\n".encode("gbk"), "is not UTF-8 text; save it as UTF-8"),
    ],
)
def test_a_wrong_names_file_is_refused(content, message, files):
    files.names.write_bytes(content)
    assert files.refusal().startswith(f"m.names: {message}")


@pytest.mark.parametrize(
    ("place", "content"),
    [
        ("obj.data", b"classes= 2\nnames = data/my obj.names\nbackup = backup/\n"),
        ("obj.DATA", b"\xef\xbb\xbfnames=data\\my obj.names\r\nclasses=2\r\n"),
        ("obj.data", b"#names=old.names\n# \xc3\xa8\xff\n\tnames\t=\tdata/my obj.names\t# new"),
        ("obj.data", b"names=data/my obj.names\nnames=second.names\n"),
        ("cfg/obj.data", b"names=data/my obj.names\n"),
        ("data/obj.data", b"names=my obj.names\n"),
    ],
)
@pytest.mark.parametrize("project", [".", "elsewhere"])
def test_a_data_file_leads_to_the_names(project, place, content, files):
    names, data = Path(project, "data/my obj.names"), Path(project, place)
    for path, written in ((names, "\n".join(NAMES).encode()), (data, content)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(written)
    files.assert_clean_result("--names", str(data), names=NAMES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("classes=2\n", "has no line names=FILE; add one"),
        ("names=/content/obj.names\n", "'/content/obj.names', which is not a file; correct"),
        ("names=\n", "has no line names="),
        ("names=a\0b\n", "which is not a file"),
    ],
)
def test_a_data_file_that_leads_nowhere_is_refused(content, message, files):
    Path("obj.data").write_text(content)
    refusal = files.refusal("--names", "obj.data")
    assert refusal.startswith("obj.data: ") and message in refusal
