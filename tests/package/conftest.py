import dataclasses
import threading

import pytest

from tests.package.mirror import CONTENT, DIGEST, Mirror
from yolotrt.darknet import catalog


@pytest.fixture(autouse=True)
def no_proxy_on_loopback(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def mirror():
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.release.set()
        server.shutdown()


@pytest.fixture
def serve_models(monkeypatch, tmp_path):
    """Leave no weights on disk, and give a function that sets every built-in model's mirrors."""
    monkeypatch.setattr(catalog, "_CHECKOUT", tmp_path / "checkout")
    monkeypatch.setenv("YOLOTRT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("YOLOTRT_WEIGHTS", raising=False)

    def serve(*mirrors):
        for name, model in catalog.BUILT_IN.items():
            model = dataclasses.replace(model, size=len(CONTENT), sha256=DIGEST, mirrors=mirrors)
            monkeypatch.setitem(catalog.BUILT_IN, name, model)

    serve()
    return serve
