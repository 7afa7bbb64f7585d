"""Small data sets written the way labelling tools write them. A scene maps image stems to named corner boxes."""

import json
import zlib
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pytest
from PIL import Image

from acclimate.data.checking import check_data
from acclimate.data.predictions import read_for_scoring
from acclimate.errors import InputError

WIDTH, HEIGHT = 80, 40
CLASSES = ["owl", "fruit bat"]
SCENE = {"p": [("owl", 8, 4, 24, 20), ("fruit bat", 40, 10, 70, 30)], "q": [("owl", 20, 10, 60, 30)], "r": []}


def put(path: Path, content: str | bytes | dict | list) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | list):
        content = json.dumps(content, indent=1, ensure_ascii=False)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def put_image(path: Path, size=(WIDTH, HEIGHT), orientation=1) -> Path:
    """Noise that depends on the last parts of the path, so that no two images are copies by chance."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(zlib.crc32("/".join(path.parts[-3:]).encode()))
    exif = Image.Exif()
    exif[274] = orientation
    image = Image.fromarray(random.integers(0, 256, (size[1], size[0], 3), np.uint8))
    image.save(path, **({"exif": exif} if orientation != 1 else {}))
    return path


def put_images(folder: Path, scene=SCENE) -> None:
    for stem in scene:
        put_image(folder / f"{stem}.jpg")


def coco(scene=SCENE, classes=CLASSES, prefix="") -> dict:
    images, annotations = [], []
    for image_id, (stem, boxes) in enumerate(scene.items(), start=1):
        images.append({"id": image_id, "file_name": f"{prefix}{stem}.jpg", "width": WIDTH, "height": HEIGHT})
        annotations += [
            {"image_id": image_id, "category_id": classes.index(name) + 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for name, x1, y1, x2, y2 in boxes
        ]
    return {
        "images": images,
        "annotations": [{"id": number, **entry} for number, entry in enumerate(annotations, start=1)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, start=1)],
    }


def put_coco(folder: Path, scene=SCENE, classes=CLASSES, name="labels.json") -> Path:
    put_images(folder, scene)
    return put(folder / name, coco(scene, classes))


def put_yolo_labels(folder: Path, scene=SCENE, classes=CLASSES) -> None:
    for stem, boxes in scene.items():
        lines = [
            f"{classes.index(name)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
            f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
            for name, x1, y1, x2, y2 in boxes
        ]
        put(folder / f"{stem}.txt", "".join(lines))


def put_yolo(folder: Path, scene=SCENE, classes=CLASSES) -> Path:
    put_images(folder / "images/train", scene)
    put_yolo_labels(folder / "labels/train", scene, classes)
    return put(folder / "data.yaml", f"train: images/train\nnames: {json.dumps(classes, ensure_ascii=False)}\n")


def voc_object(name, x1, y1, x2, y2, extra="") -> str:
    corners = f"<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
    return f"<object>{extra}<name>{escape(name)}</name><bndbox>{corners}</bndbox></object>"


def voc(objects: str, filename="stale.jpg", size=(WIDTH, HEIGHT)) -> str:
    head = f"<filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n{head}\n{objects}\n</annotation>"


def put_voc_labels(folder: Path, scene=SCENE) -> None:
    for stem, boxes in scene.items():
        put(folder / f"{stem}.xml", voc("".join(voc_object(*box) for box in boxes)))


def put_voc(folder: Path, scene=SCENE, classes=CLASSES) -> Path:
    put_images(folder / "JPEGImages", scene)
    put_voc_labels(folder / "Annotations", scene)
    return folder


def labelme(shapes: list, image="stale.jpg") -> dict:
    return {"version": "5.4.1", "shapes": shapes, "imagePath": image, "imageHeight": HEIGHT, "imageWidth": WIDTH}


def put_labelme(folder: Path, scene=SCENE, classes=CLASSES) -> Path:
    put_images(folder, scene)
    for stem, boxes in scene.items():
        shapes = [
            {"label": name, "points": [[x2, y1], [x1, y2]], "shape_type": "rectangle"} for name, x1, y1, x2, y2 in boxes
        ]
        put(folder / f"{stem}.json", labelme(shapes, f"{stem}.jpg"))
    return folder


WRITERS = {"coco": put_coco, "yolo": put_yolo, "voc": put_voc, "labelme": put_labelme}


def scene_of(data) -> dict:
    names = data.class_names()
    return {
        path.stem: [
            (names[index], *box.round(2).tolist())
            for index, box in zip(data.classes[data.rows(row)], data.boxes[data.rows(row)], strict=True)
        ]
        for row, path in enumerate(data.images.paths)
    }


def read(path: Path) -> dict:
    return scene_of(check_data(path).data)


def notices(path: Path) -> str:
    return "\n".join(check_data(path).notices)


def refusal(path: Path) -> str:
    with pytest.raises(InputError) as error:
        check_data(path)
    return str(error.value)


def quiet(notice: str) -> None:
    """A `notify` for tests that do not look at notices."""


def read_predictions(path, truth, notify, class_map=None):
    return read_for_scoring(path, truth, class_map or {}, notify)[0]
