"""`--ray` on two hosts, which are network namespaces that reach only each other."""

import importlib.util
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.apps.media import picture, put, video, wait_until
from tests.support import ROOT
from yolotrt.distributed import cluster as settings

HEAD, WORKER = "192.0.2.1", "192.0.2.2"
UNSHARE = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ENVIRONMENT = {
    **settings._NO_STATISTICS,
    **settings._NO_METADATA,
    "PYTHONPATH": str(ROOT),
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    # These make Ray give a silent host up sooner.
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "2000",
    "RAY_health_check_failure_threshold": "3",
}


def can_make_hosts():
    if not all(map(shutil.which, ["unshare", "nsenter", "ip"])):
        return False
    return subprocess.run([*UNSHARE, "true"], capture_output=True, check=False).returncode == 0


class Host:
    """A network and processes of its own, all of which end with it."""

    def __init__(self, stack):
        self._stack = stack
        self._unshare = self._kept(subprocess.Popen([*UNSHARE, "sleep", "300"]))
        children = Path(f"/proc/{self._unshare.pid}/task/{self._unshare.pid}/children")
        wait_until(children.read_text)
        self.pid = children.read_text().strip()
        wait_until(lambda: Path(f"/proc/{self.pid}/comm").read_text() == "sleep\n")
        self.run("ip link set lo up")

    def _kept(self, process):
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def start(self, *command, **options):
        inside = [
            "nsenter",
            "--target",
            self.pid,
            "--net",
            "--pid",
            "--mount",
            f"--wd={Path.cwd()}",
        ]
        command = [*inside, *map(str, command)]
        return self._kept(subprocess.Popen(command, env=os.environ | ENVIRONMENT, **options))

    def run(self, command, *more):
        assert self.start(*command.split(), *more).wait(120) == 0

    def start_ray(self, address, options):
        self.run(f"ip address add {address}/24 dev eth0")
        self.run("ip link set eth0 up")
        options += f" --node-ip-address={address} --num-cpus=1 --num-gpus=0"
        options += " --object-store-memory=100000000 --disable-usage-stats"
        self.run("env", sys.executable, "-m", "ray.scripts.scripts", "start", *options.split())

    def is_detecting(self):
        names = Path(f"/proc/{self.pid}/root/proc").glob("[0-9]*/cmdline")
        return any(b"Scanner" in name.read_bytes() for name in names)

    def lose_power(self):
        """The link goes first, so that the other host is not told that the connections ended."""
        self.run("ip link set eth0 down")
        self._unshare.kill()


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")
def test_nothing_is_lost_or_repeated_when_a_host_dies(toy, detect):
    if not can_make_hosts():
        pytest.skip("needs unshare, nsenter, ip and the right to make namespaces")
    data = video("v.mp4", 400).read_bytes()
    for number in range(12):
        picture(f"in/{number:02}.png", number)
        put(f"in/{number:02}.mp4", data)
    options = ["in", "--format", "json"]
    with ExitStack() as stack:
        logs = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        head, worker = Host(stack), Host(stack)
        cable = f"ip link add eth0 netns {head.pid} type veth peer name eth0 netns {worker.pid}"
        subprocess.run(["nsenter", "--target", head.pid, "--net", *cable.split()], check=True)
        head.start_ray(HEAD, f"--head --include-dashboard=false --temp-dir={logs}")
        worker.start_ray(WORKER, f"--address={HEAD}:6379")
        command = ["-m", "yolotrt", "detect", *options, "--model", toy, "--ray", f"{HEAD}:6379"]
        process = head.start(
            sys.executable, *command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0
        )
        first = process.stdout.readline()
        wait_until(worker.is_detecting)
        worker.lose_power()
        rest, err = process.communicate(timeout=150)
    assert process.returncode == 0, err.decode()
    assert b"in 2 Ray actors" in err and b"A Ray worker was lost" in err
    assert (first + rest).decode() == detect(*options).out
