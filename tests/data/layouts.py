"""Miniature copies of the ALDI paper's data sets, as their publishers and as the paper's authors lay them out."""

from pathlib import Path

import numpy as np
from data.scenes import HEIGHT, WIDTH, coco, put, put_image, put_images, put_voc
from PIL import Image

CITY_CLASSES = ["person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"]
CITIES = {"train": ("aachen", "bremen"), "val": ("lindau",), "test": ("berlin",)}
FOGS = tuple(f"_foggy_beta_{beta}" for beta in (0.005, 0.01, 0.02))
# What `street` shows, in the order of the ids. The first is a crowd.
STREET = [("car", 60, 2, 77, 7), ("person", 4, 10, 11, 29), ("car", 20, 12, 49, 35), ("bicycle", 55, 20, 79, 39)]
GAME = {
    "3384645": [("car", 8, 4, 40, 20), ("motorbike", 44, 10, 70, 30), ("person", 2, 2, 9, 30)],
    "3384646": [("car", 20, 10, 60, 30)],
    "3384647": [("person", 20, 10, 30, 30)],
}
SONAR = {"clip_0": [("fish", 10, 10, 40, 20)], "clip_1": [("fish", 30, 20, 60, 30)], "clip_2": []}


def street() -> np.ndarray:
    ids = np.full((HEIGHT, WIDTH), 7, np.uint16)  # Road.
    ids[:9, :30] = 23  # Sky.
    ids[2:8, 60:78] = 26
    ids[10:30, 4:12] = 24000
    ids[12:36, 20:50] = 26001
    ids[:, 30:33] = 17  # A pole cuts the car in two.
    ids[20:, 55:] = 33000
    ids[10:16, 56:70] = 29000  # A caravan.
    ids[2:6, 40] = 24001  # A person one pixel wide.
    return ids


def put_ids(path: Path, ids: np.ndarray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(ids).save(path)
    return path


def put_cityscapes(folder: Path, labels: Path | None) -> Path:
    """With `gtFine` in the folder `labels`. As in the published archive, the test split's id images show nothing."""
    for split, cities in CITIES.items():
        for city in cities:
            scene = f"{split}/{city}/{city}_000000_000019"
            put_image(folder / f"leftImg8bit/{scene}_leftImg8bit.png")
            for fog in FOGS:
                put_image(folder / f"leftImg8bit_foggy/{scene}_leftImg8bit{fog}.png")
            if labels is not None:
                put_ids(labels / f"gtFine/{scene}_gtFine_instanceIds.png", street() * (split != "test"))
                put_image(labels / f"gtFine/{scene}_gtFine_color.png")
                put(labels / f"gtFine/{scene}_gtFine_polygons.json", {"imgHeight": HEIGHT, "objects": []})
    return folder


def put_official(root: Path) -> Path:
    put_cityscapes(root / "cityscapes", root / "cityscapes")
    put_voc(root / "sim10k/VOC2012", GAME)
    put(root / "sim10k/VOC2012/ImageSets/Main/trainval10k.txt", "\n".join(GAME))
    put(root / "sim10k/VOC2012/ImageSets/Main/trainval50k.txt", "\n".join([*GAME, "3400000"]))
    _put_cfc(root / "cfc", root / "cfc")
    return root


def put_authors(root: Path) -> Path:
    folder = put_cityscapes(root / "cityscapes", None)
    for split in ("train", "val"):
        for ending, fogs, classes in (
            ("", [""], CITY_CLASSES),
            ("_foggyALL", FOGS, CITY_CLASSES),
            ("_cars", [""], ["car"]),
        ):
            names = [f"{city}/{city}_000000_000019_leftImg8bit{fog}.png" for city in CITIES[split] for fog in fogs]
            put(folder / f"annotations/cityscapes_{split}_instances{ending}.json", _converted(names, classes))
    cars = {stem: [box for box in boxes if box[0] == "car"] for stem, boxes in GAME.items()}
    put_images(root / "sim10k/images", cars)
    put(root / "sim10k/coco_car_annotations.json", coco(cars, ["car"]))
    _put_cfc(root / "cfc_daod/images", root / "cfc_daod/coco_labels")
    return root


def _converted(names: list[str], classes: list[str]) -> dict:
    """Classes count from 0, and an image's id is its base name."""
    images = [{"id": Path(name).name, "file_name": name, "width": WIDTH, "height": HEIGHT} for name in names]
    annotations = [
        {
            "image_id": image["id"],
            "category_id": classes.index(name),
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "iscrowd": int(place == 0),
        }
        for image in images
        for place, (name, x1, y1, x2, y2) in enumerate(STREET)
        if name in classes
    ]
    categories = [{"id": number, "name": name} for number, name in enumerate(classes)]
    return {"images": images, "annotations": annotations, "categories": categories}


def _put_cfc(images: Path, labels: Path) -> None:
    for name in ("cfc_train", "cfc_val", "cfc_channel_train", "cfc_channel_test"):
        put_images(images / name, SONAR)
        put(labels / f"{name}.json", coco(SONAR, ["fish"]))
