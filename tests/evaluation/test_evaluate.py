"""`evaluate` and the `eval` command, with the real tiny models."""

import json
import sys

import cv2
import pytest

from tests.evaluation.darknet_map import RECORDED, write_set
from tests.support import DOG, yolotrt
from yolotrt import Detector, YoloTrtError
from yolotrt.cli.main import main
from yolotrt.darknet.formats.datasets import COCO_IDS
from yolotrt.regression.evaluation import evaluate, save_plot
from yolotrt.regression.evaluation.plot import PLOT

coco = pytest.importorskip("faster_coco_eval")
pytestmark = pytest.mark.usefixtures("tiny_weights")

TINY = ("--model", "yolov3-tiny", "--runtime", "cpu")


@pytest.fixture(scope="module")
def detector(tiny_weights):
    with Detector("yolov3-tiny", runtime="cpu") as made:
        yield made


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    labels = json.loads(RECORDED.read_text())["dog"]["labels"]
    return write_set(tmp_path_factory.mktemp("set"), "dog", labels)


def as_coco(data, names):
    """The same labels in COCO's form."""
    images, objects = [], []
    for path in sorted(data.parent.glob("obj/*.bmp")):
        height, width = cv2.imread(str(path)).shape[:2]
        images.append({"id": len(images) + 1, "file_name": f"obj/{path.name}"})
        for line in path.with_suffix(".txt").read_text().splitlines():
            number, x, y, w, h = map(float, line.split())
            box = [(x - w / 2) * width, (y - h / 2) * height, w * width, h * height]
            ids = {"id": len(objects) + 1, "image_id": len(images)}
            kind = {"category_id": COCO_IDS[int(number)], "iscrowd": 0}
            objects.append(ids | kind | {"bbox": box, "area": box[2] * box[3]})
    categories = [{"id": i, "name": name} for i, name in zip(COCO_IDS, names, strict=True)]
    return {"images": images, "annotations": objects, "categories": categories}


def test_label_files_and_coco_json_score_alike(detector, data, tmp_path):
    (tmp_path / "set.json").write_text(json.dumps(as_coco(data, detector.names)))
    from_json = evaluate(detector, data.parent, tmp_path / "set.json")
    for source in (data, data.parent / "valid.txt", data.parent / "obj"):
        result = evaluate(detector, source)
        assert (result.pictures, result.objects, result.model_labelled) == (4, 25, False)
        assert result.classes == from_json.classes


def test_the_coco_figures_are_those_of_the_usual_recipe(detector, data):
    """Results as `detector valid` writes them, handed to the COCO library with the labels."""
    content = as_coco(data, detector.names)
    content["annotations"][0]["iscrowd"] = 1
    content["annotations"][1]["area"] = 20
    (data.parent / "set.json").write_text(json.dumps(content))
    results = []
    for image in content["images"]:
        for row in detector(data.parent / image["file_name"], conf=0.005).clip().to_dicts():
            left, top, right, bottom = row["xyxy"]
            ids = {"image_id": image["id"], "category_id": COCO_IDS[row["class_id"]]}
            box = [left, top, right - left, bottom - top]
            results.append(ids | {"bbox": box, "score": row["confidence"]})
    truth = coco.COCO(content)
    metric = coco.COCOeval_faster(truth, truth.loadRes(results), "bbox")
    metric.run()

    ours = evaluate(detector, data.parent / "set.json")
    figures = [ours.ap, ours.ap50, ours.ap75, ours.ap_small, ours.ap_medium, ours.ap_large]
    assert figures == pytest.approx(list(metric.stats[:6]), abs=1e-12)
    assert 0 < ours.ap < ours.ap50 < 1
    assert ours.objects == 24
    assert sum(one.ap for one in ours.classes) / len(ours.classes) == pytest.approx(ours.ap)


def test_a_detector_that_finds_nothing_scores_0(detector, data):
    result = evaluate(detector, data, conf=1)
    assert (result.ap, result.ap50, result.darknet_ap50) == (0, 0, 0)


def test_without_labels_fp32_agrees_with_itself(detector, caplog):
    result = evaluate(detector, DOG)
    assert result.model_labelled
    assert result.labels == "model-labelled: yolov3-tiny in fp32 on cpu, above 0.5"
    assert result.objects == len(detector(DOG))
    assert (result.ap, result.darknet_ap50_labelled) == pytest.approx((1, 1))
    assert "no label files found" in caplog.text


def test_another_detector_can_make_the_labels(detector, data):
    with Detector("yolov4-tiny", runtime="cpu", conf=0.3) as reference:
        result = evaluate(detector, data, reference=reference)
        assert result.objects == sum(map(len, reference.batch(list(data.parent.glob("obj/*.bmp")))))
    assert result.labels == "model-labelled: yolov4-tiny in fp32 on cpu, above 0.3"
    assert 0 < result.ap < 0.9


def test_model_labels_without_an_object_are_an_error(detector, tmp_path):
    cv2.imwrite(str(tmp_path / "blank.png"), cv2.imread(str(DOG))[:8, :8] * 0)
    with pytest.raises(YoloTrtError, match="finds no object above"):
        evaluate(detector, tmp_path)


def test_a_bad_picture_gives_no_score(tmp_path, capsys):
    (tmp_path / "a.jpg").write_bytes(DOG.read_bytes()[:5000])
    (tmp_path / "a.txt").write_text("16 .5 .5 .2 .2")
    assert main(["eval", str(tmp_path), *TINY]) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "a.jpg: is cut short" in printed.err


def test_the_command_prints_a_table_and_plots(detector, data, tmp_path):
    done = yolotrt("eval", data, *TINY, "--plot", tmp_path / "curves.png")
    assert done.returncode == 0, done.stderr
    assert done.stdout == f"{evaluate(detector, data)}\n"
    assert done.stdout.startswith("4 pictures, 25 objects (Darknet label files)\n")
    assert cv2.imread(str(tmp_path / "curves.png")).std() > 10


def test_the_plot_replaces_no_picture(tmp_path, capsys):
    picture = tmp_path / "dog.jpg"
    picture.write_bytes(DOG.read_bytes())
    assert main(["eval", str(picture), *TINY, "--plot", str(picture), "--overwrite"]) == 1
    assert str(picture) in capsys.readouterr().err
    assert picture.read_bytes() == DOG.read_bytes()


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf", "jpg"])
def test_only_a_plot_of_ours_is_replaced(detector, tmp_path, suffix, capsys):
    plot = tmp_path / f"curves.{suffix}"
    plot.write_bytes(DOG.read_bytes())
    assert main(["eval", str(DOG), *TINY, "--plot", str(plot)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert plot.read_bytes() == DOG.read_bytes()
    save_plot(evaluate(detector, DOG, reference=detector), plot)
    assert PLOT.recognises(plot)


@pytest.mark.parametrize(("least", "status"), [("0.1", 0), ("0.99", 1), ("99", 1), ("0.99%", 0)])
def test_min_ap50_fails_the_run_after_the_table(data, capsys, least, status):
    picture = data.parent / "obj" / "dog-whole.bmp"
    assert main(["eval", str(picture), *TINY, "--min-ap50", least]) == status
    printed = capsys.readouterr()
    assert "Best F1" in printed.out
    assert ("below the 99.00% of --min-ap50" in printed.err) == bool(status)


def test_min_ap50_does_not_pass_for_want_of_labels(capsys):
    assert main(["eval", str(DOG), *TINY, "--min-ap50", "50"]) == 1
    assert "has nothing to check" in capsys.readouterr().err


def test_names_stay_text(tiny_weights, tmp_path):
    names = [f"_$\\frac<{number}>$ 犬\x1b" for number in range(80)]
    (tmp_path / "odd.names").write_text("\n".join(names), "utf-8")
    with Detector("yolov3-tiny", names=tmp_path / "odd.names", runtime="cpu") as detector:
        result = evaluate(detector, DOG, model_labelled=True)
    assert "_$\\frac<16>$ 犬\\x1b" in str(result)
    save_plot(result, tmp_path / "curves.svg")
    assert "_$\\frac&lt;16&gt;$ 犬" in (tmp_path / "curves.svg").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "absent", "cause"),
    [
        (["--plot", "curves.gif"], "nothing", "end it in .png"),
        (["--plot", "curves.png"], "matplotlib", "run: pip install"),
        ([], "faster_coco_eval", "run: pip install"),
        (["a.json", "--labels", "b.json"], "nothing", "both hold labels"),
    ],
)
def test_what_cannot_work_is_refused(monkeypatch, capsys, arguments, absent, cause):
    monkeypatch.setitem(sys.modules, absent, None)
    assert main(["eval", str(DOG), *arguments, *TINY]) == 1
    assert cause in capsys.readouterr().err
