"""Results in each format, as other programs write them.

Each writer takes a list of (picture's name or None, Detections), and gives what to verify.
"""

import json

COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


def _rows(found):
    return zip(found.class_id.tolist(), found.confidence.tolist(), found.xyxy.tolist(), strict=True)


def _relative(box, found):
    left, top, right, bottom = box
    x, y = (left + right) / 2 / found.width, (top + bottom) / 2 / found.height
    return x, y, (right - left) / found.width, (bottom - top) / found.height


def _stem(name):
    return name.rpartition(".")[0]


def _file(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def json_lines(results, folder):
    lines = [
        {
            "source": name or "clip.mp4",
            "frame": 0 if name else index,
            "detections": [{"class_id": c, "confidence": s, "xyxy": b} for c, s, b in _rows(found)],
        }
        for index, (name, found) in enumerate(results)
    ]
    return _file(folder, "results.jsonl", "".join(json.dumps(line) + "\n" for line in lines))


def darknet_out(results, folder):
    frames = []
    for number, (name, found) in enumerate(results, 1):
        objects = []
        for class_id, score, box in _rows(found):
            keys, values = ("center_x", "center_y", "width", "height"), _relative(box, found)
            place = {key: round(value, 6) for key, value in zip(keys, values, strict=True)}
            objects.append(
                {"class_id": class_id, "relative_coordinates": place, "confidence": round(score, 6)}
            )
        frames.append(
            {"frame_id": number, "objects": objects} | ({"filename": name} if name else {})
        )
    return _file(folder, "out.json", json.dumps(frames))


def coco(results, folder):
    """Clipped as Darknet clips them, and rounded as most other programs do."""
    listed = [
        {
            "image_id": _stem(name) if name else number,
            "category_id": [*COCO_IDS, 91, 0][class_id],
            "bbox": [round(side, 2) for side in (left, top, right - left, bottom - top)],
            "score": round(score, 3),
        }
        for number, (name, found) in enumerate(results, 1)
        for class_id, score, (left, top, right, bottom) in _rows(found.clip())
    ]
    return _file(folder, "coco.json", json.dumps(listed))


def labels(results, folder, scores=False):
    """Without scores they are Darknet's, which hold each box under its best class alone."""
    for index, (name, found) in enumerate(results):
        lines = {}
        for class_id, score, box in _rows(found):
            line = "{} {:.4f} {:.4f} {:.4f} {:.4f}".format(class_id, *_relative(box, found))
            lines.setdefault((*box, scores and class_id), line + f" {score:.4f}" * scores + "\n")
        stem = _stem(name) if name else f"clip_{index:06}"
        _file(folder, f"labels/{stem}.txt", "".join(lines.values()))
    return folder / "labels"


def scored_labels(results, folder):
    return labels(results, folder, scores=True)


def kitti(results, folder, scores=True, track=""):
    """As deepstream-app writes them to `gie-kitti-output-dir`."""
    for index, (name, found) in enumerate(results):
        lines = [
            "{}{} 0.0 0 0.0 {:f} {:f} {:f} {:f}".format([*found.names, "?"][class_id], track, *box)
            + " 0.0" * 7
            + f" {score:f}" * scores
            + "\n"
            for class_id, score, box in _rows(found.clip())
        ]
        stem = _stem(name) if name else f"00_000_{index:06}"
        _file(folder, f"kitti/{stem}.txt", "".join(lines))
    return folder / "kitti"


def unscored_kitti(results, folder):
    return kitti(results, folder, scores=False)


def tracked_kitti(results, folder):
    return kitti(results, folder, track=" 18446744073709551615")


ALL = (json_lines, darknet_out, coco, labels, scored_labels, kitti, unscored_kitti, tracked_kitti)
