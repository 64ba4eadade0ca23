"""Find the objects in one picture."""

from pathlib import Path

from yolotrt import Detector

with Detector("yolov3-tiny") as detect:
    found = detect(Path(__file__).with_name("dog.jpg"))
for name, score, box in zip(found.class_name, found.confidence, found.clip().xyxy, strict=True):
    print(f"{name}: {score:.0%} at {box.round()}")
