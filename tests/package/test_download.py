import signal
import subprocess
import sys
import time

import pytest

from tests.package.mirror import CONTENT, DIGEST, PIECE, closed_port
from tests.support import ROOT
from yolotrt import YoloTrtError
from yolotrt.darknet import download

PROCESS = """
import logging, pathlib, sys
from yolotrt import YoloTrtError
from yolotrt.darknet.download import download
logging.basicConfig(level=logging.INFO, format="%(message)s")
url, target, size, digest, room = sys.argv[1:]
if int(room):
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(room), int(room)))
try:
    download([url], pathlib.Path(target), int(size), digest)
except YoloTrtError as error:
    sys.exit(str(error))
"""

POSIX = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

BAD = {
    "missing": "answered HTTP 404",
    "page": "sent an HTML page",
    "unmarked_page": "stopped before the end",
    "corrupt": "wrong SHA-256",
    "other_size": "offered 1,048,572 bytes where 1,048,576 are expected",
    "endless": "sent more than",
    "dies": "broke off",
}


@pytest.fixture
def target(tmp_path):
    return tmp_path / "m.weights"


@pytest.fixture
def part(tmp_path):
    return tmp_path / "m.weights.part"


@pytest.fixture
def fetch(mirror, target):
    def run(*behaviours):
        urls = [mirror.folder(behaviour) for behaviour in behaviours]
        download.download(urls, target, len(CONTENT), DIGEST)

    return run


@pytest.fixture
def start(mirror, target):
    """Start a download in a process whose files can grow to `room` bytes, if that is given."""
    started = []

    def run(behaviour, room=0):
        arguments = map(str, (mirror.folder(behaviour), target, len(CONTENT), DIGEST, room))
        command = [sys.executable, "-c", PROCESS, *arguments]
        started.append(subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()


def wait_for_bytes(part, process):
    while not (part.exists() and part.stat().st_size):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


def assert_only_the_whole_file(target):
    assert target.read_bytes() == CONTENT
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("behaviour", ["good", "redirects", "ignores_range", "misplaces_range"])
@pytest.mark.parametrize(
    "earlier",
    [None, CONTENT[:1000], b"junk", CONTENT, CONTENT + b"junk"],
    ids=["fresh", "partial", "junk", "complete", "too long"],
)
def test_any_earlier_bytes_lead_to_the_whole_file(fetch, target, part, behaviour, earlier):
    if earlier:
        part.write_bytes(earlier)
    fetch(behaviour)
    assert_only_the_whole_file(target)


def test_dropped_connections_are_resumed(fetch, mirror, target):
    fetch("drops")
    assert_only_the_whole_file(target)
    assert [first for _, first in mirror.requests] == list(range(0, len(CONTENT), PIECE))


@pytest.mark.parametrize("behaviour", BAD)
def test_a_bad_mirror_is_named_and_the_next_one_is_used(fetch, mirror, target, behaviour):
    with pytest.raises(YoloTrtError, match=f"{mirror.folder(behaviour)} .*{BAD[behaviour]}"):
        fetch(behaviour)
    assert not target.exists()
    fetch(behaviour, "good")
    assert_only_the_whole_file(target)


def test_the_next_mirror_continues_where_one_died(fetch, mirror, target):
    fetch("dies", "page", "missing", "good")
    assert_only_the_whole_file(target)
    assert mirror.requests[-1] == ("good", PIECE)


@pytest.mark.parametrize("behaviour", ["missing", "page", "corrupt", "other_size", "endless"])
def test_a_wrong_file_leaves_nothing(fetch, tmp_path, behaviour):
    with pytest.raises(YoloTrtError):
        fetch(behaviour)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("behaviour", ["silent", "stalls"])
def test_silence_times_out(fetch, monkeypatch, behaviour):
    monkeypatch.setattr(download, "TIMEOUT", (10, 0.2))
    with pytest.raises(YoloTrtError, match="timed out"):
        fetch(behaviour)


def test_a_proxy_password_is_not_shown(fetch, monkeypatch):
    with closed_port() as proxy:
        monkeypatch.setenv("http_proxy", proxy.replace("//", "//me:hunter2@"))
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(YoloTrtError, match="through the proxy") as caught:
            fetch("good")
    assert "hunter2" not in str(caught.value)


def test_an_existing_file_is_never_replaced(fetch, mirror, target):
    target.write_bytes(b"fine-tuned")
    fetch("good")
    assert target.read_bytes() == b"fine-tuned"
    assert mirror.requests == []


@pytest.mark.parametrize("kill", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=POSIX)])
def test_a_killed_download_is_not_trusted_and_resumes(start, fetch, mirror, target, part, kill):
    process = start("stalls")
    wait_for_bytes(part, process)
    process.send_signal(kill)
    process.wait()
    assert not target.exists()
    kept = part.stat().st_size
    fetch("good")
    assert_only_the_whole_file(target)
    assert mirror.requests[-1] == ("good", kept)


@POSIX
def test_a_full_disk_is_one_line_and_resumes(start, fetch, mirror, target, part):
    process = start("good", room=300_000)
    assert process.wait() == 1
    assert process.stderr.read().splitlines()[1:] == [f"{part} cannot be written: File too large"]
    assert not target.exists()
    fetch("good")
    assert_only_the_whole_file(target)
    assert mirror.requests[-1] == ("good", 300_000)


@pytest.mark.parametrize("first_ends", ["well", "killed"])
def test_a_second_process_waits_for_the_first(start, mirror, target, part, first_ends):
    first = start("stalls")
    wait_for_bytes(part, first)
    second = start("good")
    assert second.stderr.readline() == "waiting for another download of m.weights\n"
    if first_ends == "well":
        mirror.release.set()
    else:
        first.kill()
    assert second.wait() == 0
    assert_only_the_whole_file(target)
    assert len(mirror.requests) == (1 if first_ends == "well" else 2)
