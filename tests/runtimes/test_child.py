import logging
import os

import pytest

from yolotrt import YoloTrtError
from yolotrt.runtimes.base import RuntimeFailure
from yolotrt.runtimes.child import call_in_child


def chatty(number):
    print("noise")
    logging.getLogger("yolotrt").warning("100%% of %d", number)
    return os.getpid(), bytes(number)


def failing():
    raise RuntimeFailure("ours")


def test_the_result_and_the_log_come_back(caplog, tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("raise SystemExit(9)")
    monkeypatch.setattr("sys.path", [path for path in os.sys.path if path])
    monkeypatch.chdir(tmp_path)
    process, data = call_in_child(chatty, 1 << 20)
    assert (process != os.getpid(), len(data)) == (True, 1 << 20)
    assert caplog.messages == ["100% of 1048576"]


def test_an_error_keeps_its_type_and_a_crash_becomes_one():
    with pytest.raises(RuntimeFailure, match=r"^ours$"):
        call_in_child(failing)
    with pytest.raises(YoloTrtError, match="stopped with status 3"):
        call_in_child(os._exit, 3)
