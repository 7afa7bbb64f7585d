import json

import numpy as np
import pytest
from data.scenes import CLASSES, SCENE, coco, notices, put, put_coco, put_image, put_images, quiet, read, refusal

from acclimate.data.checking import check_data
from acclimate.data.images import decode
from acclimate.data.label_files import MAX_LABEL_BYTES
from acclimate.data.reading import read_labelled
from acclimate.data.records import Category
from acclimate.data.writing import write_coco


@pytest.fixture
def save(tmp_path):
    put_images(tmp_path)
    return lambda document: put(tmp_path / "labels.json", document)


@pytest.mark.parametrize(
    ("label_file", "image_folder", "prefix"),
    [
        ("annotations/instances_default.json", "images/default", ""),
        ("annotations/instances_train2017.json", "train2017", ""),
        ("coco_labels/kenai.json", "images/kenai", ""),
        ("labels.json", "data", ""),
        ("result.json", "images", "images\\"),
        ("result.json", "images", "C:\\Users\\ann\\upload\\"),
        ("result.json", "images", "../../label-studio/media/1/"),
        ("result.json", "my site", "/data/local-files/?d=my%20site/"),
        ("val.json", "train_images", ""),
    ],
)
def test_images_are_found_where_tools_put_them(tmp_path, label_file, image_folder, prefix):
    put_images(tmp_path / image_folder)
    assert read(put(tmp_path / label_file, coco(prefix=prefix))) == SCENE
    assert read(tmp_path) == SCENE


def test_a_stale_path_is_refused_when_ambiguous_unless_its_folder_decides(tmp_path):
    put_images(tmp_path / "north")
    put_images(tmp_path / "south")
    assert "ambiguous" in refusal(put(tmp_path / "labels.json", coco(prefix="D:/photos/")))
    data = check_data(put(tmp_path / "labels.json", coco(prefix="D:/photos/south/"))).data
    assert {path.parent.name for path in data.images.paths} == {"south"}


@pytest.mark.parametrize("prefix", ["", "images/val/", "/elsewhere/"])
def test_a_missing_image_is_not_replaced_by_a_namesake_in_another_split(tmp_path, prefix):
    put_images(tmp_path / "images/train")
    put_images(tmp_path / "images/val")
    (tmp_path / "images/val/q.jpg").unlink()
    assert "q.jpg' is missing" in refusal(put(tmp_path / "annotations/instances_val.json", coco(prefix=prefix)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(save, encoding):
    file = save(json.dumps(coco(), indent=1).replace("\n", "\r\n").encode(encoding))
    assert read(file) == read(file.parent) == SCENE


def test_numbers_as_strings_and_unknown_sizes(save):
    document = coco()
    for entry in document["annotations"]:
        entry.update(bbox=[str(value) for value in entry["bbox"]], image_id=str(entry["image_id"]), iscrowd="0")
    for image, size in zip(document["images"], (None, 0, "unknown"), strict=True):
        image.update(width=size, height=size)
    data = read_labelled(save(document), quiet)
    assert read(save(document)) == SCENE
    assert data.images.sizes.tolist() == [[40, 80]] * 3
    assert not data.ignored.any()


def test_ids_that_differ_only_as_text_stay_apart_and_are_written_back(save, tmp_path):
    document = coco()
    ids = {1: "007", 2: "7", 3: 0}
    for image in document["images"]:
        image["id"] = ids[image["id"]]
    for entry in document["annotations"]:
        entry.update(image_id=ids[entry["image_id"]], category_id={1: 90, 2: 0}[entry["category_id"]])
    document["categories"] = [{"id": 90, "name": "owl"}, {"id": 0, "name": "fruit bat"}]
    write_coco(read_labelled(save(document), quiet), tmp_path / "out/copy.json")
    written = json.loads((tmp_path / "out/copy.json").read_text())
    assert [image["id"] for image in written["images"]] == ["007", "7", 0]
    assert [entry["category_id"] for entry in written["annotations"]] == [90, 0, 90]
    assert read(tmp_path / "out/copy.json") == SCENE


def test_unused_parent_and_background_are_not_classes_but_an_unused_class_is(save):
    document = coco()
    document["categories"] = [
        {"id": 0, "name": "owl", "supercategory": "none"},
        {"id": 1, "name": "owl", "supercategory": "owl"},
        {"id": 2, "name": "fruit bat", "supercategory": "animals"},
        {"id": 3, "name": "animals"},
        {"id": 4, "name": "__background__"},
        {"id": 5, "name": "蛾/moth", "supercategory": "蛾/moth"},
    ]
    categories = read_labelled(save(document), quiet).categories
    assert categories == (Category("owl", 1), Category("fruit bat", 2), Category("蛾/moth", 5))


def test_boxes_are_clipped_or_dropped_and_counted(tmp_path):
    assert notices(put_coco(tmp_path, {"p": [("owl", -0.4, 0, 80.6, 40)]})) == ""
    boxes = [("owl", 60, 0, 100, 10), ("owl", 5, 5, 5, 9), ("owl", 5, 5, 9, 5), ("owl", 90, 0, 99, 9)]
    file = put_coco(tmp_path, {"p": boxes})
    assert read(file) == {"p": [("owl", 60, 0, 80, 10)]}
    for expected in ("Dropped 2 boxes without area", "annotations[1]", "Dropped 1 box lying outside", "Clipped 1 box"):
        assert expected in notices(file)


def test_rotation_and_polygons_give_the_enclosing_box(save):
    document = coco({"p": [("owl", 30, 15, 50, 25)] * 2})
    document["annotations"][0]["attributes"] = {"rotation": 90.0}
    document["annotations"][1].update(bbox=[], segmentation=[[1, 2, 9, 2, 5, 8], [20, 20, 22, 20, 22, 30]])
    assert read(save(document)) == {"p": [("owl", 35, 10, 45, 30), ("owl", 1, 2, 22, 30)]}


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_boxes_drawn_on_the_stored_frame_cover_the_same_pixels_upright(tmp_path, orientation, suffix):
    put_image(tmp_path / f"p.{suffix}")
    stored = np.asarray(decode(tmp_path / f"p.{suffix}"))
    upright = np.asarray(decode(put_image(tmp_path / f"p.{suffix}", orientation=orientation)))
    document = coco({"p": [("owl", 8, 4, 24, 10)]})
    document["images"][0]["file_name"] = f"p.{suffix}"
    data = read_labelled(put(tmp_path / "labels.json", document), quiet)
    x1, y1, x2, y2 = data.boxes[0].astype(int)
    assert data.images.sizes.tolist() == [[80, 40]]
    assert sorted(upright[y1:y2, x1:x2].ravel()) == sorted(stored[4:10, 8:24].ravel())


def test_boxes_drawn_upright_stay_and_another_size_is_refused(tmp_path):
    file = put_coco(tmp_path)
    put_image(tmp_path / "p.jpg", size=(40, 80), orientation=6)
    assert read(file) == SCENE
    put_image(tmp_path / "p.jpg", size=(40, 80))
    assert "'p.jpg' is declared as 80x40, but the image is 40x80" in refusal(file)


def test_every_problem_is_listed_with_its_place(save, tmp_path):
    document = coco()
    document["annotations"][0]["bbox"] = [1, 2, "wide", 4]
    document["annotations"][1]["category_id"] = 9
    document["annotations"][2]["bbox"][0] = float("nan")
    (tmp_path / "r.jpg").unlink()
    put(tmp_path / "q.jpg", (tmp_path / "q.jpg").read_bytes()[:1000])
    message = refusal(save(document))
    for expected in ("5 problems", "[0]: a value of bbox is 'wide'", "[1]: category_id 9", "[2]", "r.jpg", "q.jpg"):
        assert expected in message


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (json.dumps(coco(), indent=1)[:200], "labels.json, line"),
        ("", "line 1"),
        ([{"annotations": []}], "not a COCO file"),
        ({"images": {"1": "p.jpg"}}, "'images' is not a list"),
        ({"images": [{"id": 1, "file_name": "p.jpg"}, {"id": 1, "file_name": "q.jpg"}]}, "id 1 is used twice"),
        (coco({"p": [("owl", 0.1, 0.1, 0.5, 0.5)]}), "fractions"),
        (coco({"p": [("öwl", 1, 1, 5, 5)]}, ["öwl"]) | {"annotations": [7]}, "annotations[0]"),
        ('{"images": "é"}'.encode("cp1252"), "UTF-8"),
    ],
)
def test_broken_files_name_the_cause(save, content, expected):
    assert expected in refusal(save(content))


def test_crowds_are_ignored_and_only_crowds_are_refused(save):
    document = coco()
    document["annotations"][0]["iscrowd"] = 1
    assert read_labelled(save(document), quiet).ignored.tolist() == [True, False, False]
    for entry in document["annotations"]:
        entry["iscrowd"] = True
    assert "crowd" in refusal(save(document))


def test_a_file_past_the_limit_is_refused_unread(save):
    file = save("{")
    with file.open("r+b") as sparse:
        sparse.truncate(MAX_LABEL_BYTES + 1)
    assert "limit" in refusal(file)


def test_splits_with_their_own_ids_are_joined_by_name(tmp_path):
    put_coco(tmp_path / "train", name="_annotations.coco.json")
    put_coco(tmp_path / "valid", {"p": [("fruit bat", 1, 1, 9, 9)]}, CLASSES[::-1], "_annotations.coco.json")
    report = check_data(tmp_path)
    assert report.splits == {"train": 3, "val": 1}
    assert report.data.images.names == ("train/p.jpg", "train/q.jpg", "train/r.jpg", "valid/p.jpg")
    assert len(set(report.data.images.ids)) == 4
    assert report.data.boxes_per_class().tolist() == [2, 2]


def test_two_files_for_one_split_are_refused_but_our_own_output_is_passed_over(tmp_path):
    file = put_coco(tmp_path, name="source_train.json")
    write_coco(read_labelled(file, quiet).take([0]), tmp_path / "saved_train.json")
    assert read(tmp_path) == SCENE
    put(tmp_path / "target_train.json", coco())
    assert "several COCO files" in refusal(tmp_path)


def test_a_saved_copy_finds_its_own_images_until_its_names_are_edited(tmp_path):
    copy = tmp_path / "foggy/copy.json"
    put_images(tmp_path / "foggy")
    write_coco(read_labelled(put_coco(tmp_path / "clear"), quiet), copy)
    assert read_labelled(copy, quiet).images.paths[0] == tmp_path / "clear/p.jpg"
    put(copy, copy.read_text().replace('"file_name": "', '"file_name": "../foggy/'))
    assert read_labelled(copy, quiet).images.paths[0] == tmp_path / "foggy/p.jpg"


def test_an_image_listed_twice_is_noticed(save):
    document = coco()
    document["images"][1]["file_name"] = "p.jpg"
    assert "1 image more than once" in notices(save(document))
