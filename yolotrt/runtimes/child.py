"""Calls a function in a child process.

There it can be interrupted, cannot crash the application, and gives its memory back. Unlike
`multiprocessing`, this neither forks nor imports the application's main module again.
"""

from __future__ import annotations

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import QueueHandler
from typing import Any, TypeVar, cast

from yolotrt.errors import YoloTrtError

T = TypeVar("T")

# `-c` puts the working folder on the path, where a user's file could hide a module.
_PROGRAM = "import sys; del sys.path[0]; from yolotrt.runtimes.child import _serve; _serve()"
_KILLED = -9

log = logging.getLogger("yolotrt")


def call_in_child(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, all of which must pickle. Its log and its error arrive here."""
    child = subprocess.Popen(
        [sys.executable, "-c", _PROGRAM],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
    )
    assert child.stdin and child.stdout
    try:
        with suppress(OSError):  # it has stopped, which the next read shows
            pickle.dump((function, arguments), child.stdin)
            child.stdin.flush()
        while isinstance(reply := pickle.load(child.stdout), logging.LogRecord):
            log.log(reply.levelno, "%s", reply.message)
    except (EOFError, pickle.UnpicklingError):
        hint = ", as it does when memory runs out" if child.wait() == _KILLED else ""
        raise YoloTrtError(f"its process stopped with status {child.returncode}{hint}") from None
    finally:
        child.kill()
        with suppress(OSError), child:
            pass
    error, value = reply
    if error:
        raise error.__new__(error, value)  # some of our errors take no arguments
    return cast(T, value)


class _Replies:
    """The pipe to the parent, as the queue that a `QueueHandler` fills."""

    def __init__(self) -> None:
        self._pipe, self._lock = os.fdopen(os.dup(1), "wb"), threading.Lock()
        os.dup2(2, 1)  # keeps what libraries print out of the replies

    def put_nowait(self, message: object) -> None:
        with self._lock:
            self._pipe.write(pickle.dumps(message))
            self._pipe.flush()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    replies, requests = _Replies(), os.fdopen(os.dup(0), "rb")
    # On Windows, a DLL hangs as it loads while another thread reads standard input.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    log.addHandler(QueueHandler(cast(Any, replies)))
    log.setLevel(logging.DEBUG)

    def exit_with_parent() -> None:
        requests.read(1)
        os._exit(1)

    try:
        function, arguments = pickle.load(requests)
        threading.Thread(target=exit_with_parent, daemon=True).start()
        replies.put_nowait((None, function(*arguments)))
    except YoloTrtError as error:
        replies.put_nowait((type(error), str(error)))
    except Exception as error:
        replies.put_nowait((YoloTrtError, f"{type(error).__name__}: {error}"))
    os._exit(0)
