import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import yolotrt
from yolotrt import YoloTrtError, files
from yolotrt.runtimes import cache

KEY = {"kind": "engine", "weights": "abc"}
PARTS = {"1.plan": bytes(range(256))}
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOTRT_CACHE", str(tmp_path / "cache"))


def test_an_entry_is_made_once_even_by_rivals():
    made, together = [], threading.Barrier(4)

    def get(_):
        together.wait()
        return cache.cached(KEY, "test", lambda: made.append(1) or PARTS)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(get, range(4))) == [PARTS] * 4
    assert made == [1]
    assert [entry.label for entry in cache.entries()] == ["test"]
    assert cache.load({**KEY, "weights": "abd"}) is None


def test_no_damage_is_trusted():
    cache.store(KEY, PARTS, "test")
    path = cache.entries()[0].path
    whole = path.read_bytes()
    for at in range(len(whole)):
        path.write_bytes(whole[:at])
        assert cache.load(KEY) is None
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
        assert cache.load(KEY) in (None, PARTS)
    path.write_bytes(b"junk")
    assert cache.cached(KEY, "test", lambda: PARTS) == cache.load(KEY) == PARTS


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    target = tmp_path / "out" / "model.onnx"
    with files.writing(target) as file:
        file.write(b"earlier")
    with pytest.raises(KeyboardInterrupt), files.writing(target) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in target.parent.iterdir()] == [b"earlier"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_a_clear_error():
    with pytest.raises(YoloTrtError, match="No space left"), files.writing("/dev/full") as file:
        file.write(b"x")


def test_an_unwritable_cache_still_gives_the_result(caplog):
    cache.folder().write_text("in the way")
    assert cache.cached(KEY, "test", lambda: PARTS) == PARTS
    assert "without caching" in caplog.text


@POSIX
def test_the_cache_is_private_and_a_shared_folder_is_refused():
    assert files.cache_dir().stat().st_mode & 0o777 == 0o700
    files.cache_dir().chmod(0o777)
    with pytest.raises(YoloTrtError, match="nobody else"):
        cache.load(KEY)


@POSIX
def test_a_home_that_cannot_be_written_is_passed_over(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("not a folder")
    monkeypatch.delenv("YOLOTRT_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert files.cache_dir() == tmp_path / f"yolotrt-{os.getuid()}"


def test_the_command_lists_and_clears_but_spares_weights():
    cache.store(KEY, PARTS, "my engine")
    weights = files.cache_dir() / "kept.weights"
    weights.write_text("weights")
    assert "my engine" in yolotrt("cache").stdout
    assert yolotrt("cache", "--clear").returncode == 0
    assert (cache.entries(), weights.exists()) == ([], True)
