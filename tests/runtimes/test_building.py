"""Real engines, built with TensorRT-RTX, which needs no GPU."""

import shutil

import pytest

from tests.support import DOG, ROOT, yolotrt
from yolotrt import YoloTrtError
from yolotrt.darknet.catalog import BUILT_IN
from yolotrt.darknet.model import load_model
from yolotrt.darknet.network import read_cfg
from yolotrt.darknet.precision import Precision, Scales
from yolotrt.regression.seeded import write_weights
from yolotrt.runtimes import cache
from yolotrt.runtimes.built import Built
from yolotrt.runtimes.gpu import machine
from yolotrt.runtimes.gpu.selfcheck import REFERENCE
from yolotrt.runtimes.gpu.tensorrt import build, build_process, planning, versions

pytestmark = pytest.mark.skipif(
    machine.tensorrt_package() != "tensorrt_rtx" or bool(machine.find_gpus()),
    reason="needs the rtx extra and no GPU",
)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize(
    ("name", "fused"),
    [
        pytest.param("yolov3", True, marks=pytest.mark.slow),
        ("yolov4-tiny", True),
        ("yolov3-tiny", False),
    ],
)
def test_engines_build(name, fused, precision, tmp_path):
    write_weights(read_cfg(BUILT_IN[name].cfg, 96), tmp_path / "weights", 0, "alexeyab")
    model = load_model(name, tmp_path / "weights", size=96)
    scales = Scales(dict.fromkeys(range(len(model.network.layers)), 8.0))
    chosen = Precision(precision, scales if precision == "int8" else None)
    job, _ = planning.prepare(model, chosen, 2, machine.Gpu("", (8, 6), 0), fused=fused)
    assert len(build_process.build(job, print).plan) > model.weights.stat().st_size / 5


def test_with_no_gpu_an_engine_is_built_for_turing_too():
    trt = versions.library()
    builder = trt.Builder(versions.logger())
    config = builder.create_builder_config()
    versions.configure(config, None, "fp32", ())
    chosen = map(config.get_compute_capability, range(config.num_compute_capabilities))
    assert {"SM75", "SM86", "SM89", "SM120"} <= {one.name for one in chosen}


def test_int8_is_not_asked_of_an_engine_whose_int8_layers_our_kernels_run(tmp_path):
    cfg = ROOT / "tests" / "goldens" / "front.cfg"
    write_weights(read_cfg(cfg), tmp_path / "weights", 0, "pjreddie")
    model, gpu = load_model(cfg, tmp_path / "weights"), machine.Gpu("", (8, 6), 0)
    for kept, expected in [({12}, "int8"), ({12, 13}, "fp16")]:
        scales = Scales(dict.fromkeys(range(16), 8.0), frozenset(kept))
        assert planning.prepare(model, Precision("int8", scales), 1, gpu)[0].precision == expected


def test_build_writes_an_engine_that_says_where_it_can_run(residual, tmp_path):
    path = tmp_path / "residual.engine"
    result = yolotrt("build", "--model", residual, "--runtime=tensorrt", "--batch=4", "-o", path)
    assert result.returncode == 0, result.stderr
    built = Built.read(path)
    assert {"1.plan", "4.plan"} < set(built.parts)
    assert built.target == build.target(0) and "GPU" not in built.target
    assert REFERENCE in built.parts
    assert "needs an NVIDIA GPU" in yolotrt("detect", DOG, "--model", path).stderr


def test_only_a_change_in_what_an_engine_is_made_from_rebuilds_it(residual, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOTRT_CACHE", str(tmp_path / "cache"))
    cfg = shutil.copytree(residual.parent, tmp_path / "model") / residual.name
    builds = []

    def build_here(function, job, parts, *_):
        builds.append(job)
        return {"1.plan": job.graph, **parts}

    def rebuilds(precision="fp32", batch=1, **options):
        before = len(builds)
        build.engine_parts(load_model(cfg, **options), Precision(precision), 0, batch)
        return len(builds) > before

    monkeypatch.setattr(build, "call_in_child", build_here)
    assert rebuilds()
    cfg = cfg.parent.rename(tmp_path / "moved") / cfg.name
    assert not rebuilds()
    (entry,) = cache.entries()
    entry.path.write_bytes(entry.path.read_bytes()[:-1])
    assert rebuilds()
    assert all([rebuilds("fp16"), rebuilds(batch=2), rebuilds(size=64)])
    assert rebuilds(darknet="pjreddie-gpu")
    write_weights(read_cfg(cfg), cfg.with_suffix(".weights"), 1, "pjreddie")
    assert rebuilds()
    cfg.write_text(cfg.read_text().replace("leaky", "relu"))
    assert rebuilds()
    for owner, name, value in [
        (build, "_SOURCES", ("export/*.py",)),
        (versions, "version", lambda: "99"),
        (machine, "find_gpus", lambda: [machine.Gpu("another", (7, 5), 0)]),
    ]:
        monkeypatch.setattr(owner, name, value)
        assert rebuilds(), name
    monkeypatch.setenv(build.FUSED_SWITCH, "0")
    assert rebuilds()
    assert not rebuilds()


def test_a_failed_build_is_one_line():
    with pytest.raises(YoloTrtError, match=r"^TensorRT could not build junk: parsing [^\n]+$"):
        build.build_plan(build_process.Job(b"not a graph", "fp32"), "junk", 1, {})
