"""`download --overwrite`."""

from tests.package.mirror import CONTENT
from yolotrt.cli.main import main


def test_another_file_gives_way_only_to_the_whole_official_one(serve_models, mirror, tmp_path):
    path = tmp_path / "yolov3.weights"
    path.write_bytes(b"fine-tuned")
    for behaviour, status, content in (("corrupt", 1, b"fine-tuned"), ("good", 0, CONTENT)):
        serve_models(mirror.folder(behaviour))
        assert main(["download", "-o", str(tmp_path), "--overwrite"]) == status
        assert path.read_bytes() == content
