import json
import subprocess
import sys

import numpy as np
import pytest
from data.scenes import (
    CLASSES,
    SCENE,
    WRITERS,
    coco,
    notices,
    put,
    put_coco,
    put_image,
    put_voc,
    put_yolo,
    put_yolo_labels,
    quiet,
    read,
    read_predictions,
    refusal,
    scene_of,
)
from found_files import write_found

import acclimate
from acclimate.data.checking import check_data
from acclimate.data.classes import parse_class_map
from acclimate.data.reading import read_images, read_labelled, read_labels_and_predictions
from acclimate.data.records import Category, Predictions
from acclimate.errors import InputError
from acclimate.files import atomic_write


def test_a_folder_gives_its_images_in_order_and_counts_the_unreadable(tmp_path):
    for name in ("b.PNG", "site 2/a.jpg", "a.bmp", ".cache/c.jpg", "__MACOSX/d.jpg"):
        put_image(tmp_path / name)
    for name in ("._a.bmp", "notes.txt", "empty.jpg", "text.png", "phone.heic", "broken.json"):
        put(tmp_path / name, "" if name == "empty.jpg" else "{")
    (tmp_path / "site 2/loop").symlink_to(tmp_path)
    (tmp_path / "site 3").symlink_to(tmp_path / "site 2")
    (tmp_path / "itself").symlink_to(tmp_path / "itself")
    said = []
    assert read_images(tmp_path, said.append).names == ("a.bmp", "b.PNG", "site 2/a.jpg")
    assert "skipped 2 unreadable images" in said[-1]
    assert "phone.heic" in said[0]
    assert check_data(tmp_path).data.categories == ()
    with pytest.raises(InputError, match="no labels were found"):
        read_labelled(tmp_path, quiet)


def test_paths_that_hold_no_data_are_refused(tmp_path):
    assert "no readable image" in refusal(tmp_path)
    assert "no such file" in refusal(tmp_path / "gone")
    assert "Unpack" in refusal(put(tmp_path / "export.zip", "PK"))
    assert "<annotations>" in refusal(put(tmp_path / "annotations.xml", "<annotations/>"))


def test_a_near_miss_is_answered_with_what_was_meant(tmp_path):
    put_image(tmp_path / "site/p.jpg")
    labels = put(tmp_path / "site.json", coco({"p": SCENE["p"]}))
    assert "Did you mean site.json?" in refusal(tmp_path / "site.jsn")
    assert refusal(tmp_path / "box.json").endswith("no such file or folder. Check the path.")
    with pytest.raises(InputError, match=r"--predictions .* Did you mean site\.json"):
        read_labels_and_predictions(labels, tmp_path / "sit.json", quiet, {})
    assert "neither labels" in refusal(put(tmp_path / "notes.txt", "Taken in May."))
    with pytest.raises(InputError, match=r"no labels were found\. Did you mean site\.json"):
        read_labelled(tmp_path / "site", quiet)
    with pytest.raises(InputError, match="Did you mean owl"):
        read_labelled(labels, quiet, {"owls": "bird"})


def test_labels_have_no_say_in_which_images_are_read(tmp_path):
    document = coco() | {"annotations": [{"bbox": "broken"}], "categories": 7}
    document["images"][0].update(id="first", width=1)
    images = read_images(put(put_coco(tmp_path / "coco"), document), quiet)
    assert (images.ids, images.names) == (("first", 2, 3), ("p.jpg", "q.jpg", "r.jpg"))
    config = put(put_yolo(tmp_path / "yolo"), "train: images/train\nnc: 9\nnames: [owl]")
    put(tmp_path / "yolo/labels/train/p.txt", "broken")
    assert len(read_images(config, quiet)) == 3


def test_of_two_formats_in_a_folder_the_unread_one_is_named(tmp_path):
    put_voc(tmp_path)
    put_yolo_labels(tmp_path / "labels", {"p": SCENE["q"]})
    assert read(tmp_path) == SCENE
    assert "p.txt" in notices(tmp_path)


@pytest.mark.parametrize("format_name", WRITERS)
def test_class_map_renames_merges_and_drops(tmp_path, format_name):
    path = WRITERS[format_name](tmp_path)
    merged = read_labelled(path, quiet, parse_class_map(["owl=flier", " fruit bat = flier"]))
    assert (merged.class_names(), merged.classes.tolist()) == (("flier",), [0, 0, 0])
    swapped = read_labelled(path, quiet, parse_class_map(["owl=fruit bat", "fruit bat=owl"]))
    assert [box[0] for box in scene_of(swapped)["p"]] == ["fruit bat", "owl"]
    assert scene_of(read_labelled(path, quiet, parse_class_map(["owl="]))) == {"p": SCENE["p"][1:], "q": [], "r": []}
    with pytest.raises(InputError, match="no label file has a class 'Owl'"):
        read_labelled(path, quiet, {"Owl": "bird"})


@pytest.mark.parametrize("items", [["owl"], ["=owl"], ["a=b,c=d"], ["a=b", "a="]])
def test_a_malformed_class_map_is_refused(items):
    with pytest.raises(InputError, match="--class-map"):
        parse_class_map(items)


def test_the_report_gives_counts_sizes_and_lookalike_classes(tmp_path):
    text = check_data(put_coco(tmp_path, classes=[*CLASSES, "Fruit_Bat"])).text()
    lines = [" ".join(line.split()) for line in text.splitlines()]
    for expected in (
        "Images: 3, of 80x40 pixels",
        "Images without objects: 1",
        "owl 1 2 16, 22, 28",
        "Fruit_Bat 3 0 -",
    ):
        assert expected in lines
    assert "differ only in spelling" in text


def test_a_long_list_of_problems_is_given_whole(tmp_path):
    put(tmp_path / "labels.json", coco({f"gone{index}": [] for index in range(50)}))
    lines = refusal(tmp_path).splitlines()
    assert (lines[0], len(lines)) == ("50 problems in the data:", 51)


def test_predictions_are_matched_by_file_and_class_names(tmp_path):
    truth = read_labelled(put_coco(tmp_path / "test"), quiet)
    document = coco({"train/q": SCENE["p"], "test/q": SCENE["q"], "test/p": SCENE["p"]}, CLASSES[::-1])
    for entry in document["annotations"]:
        entry["score"] = entry["id"] / 10
    said = []
    found = read_predictions(put(tmp_path / "found.json", document), truth, said.append)
    assert scene_of(found) == SCENE
    assert found.scores.tolist() == [0.4, 0.5, 0.3]
    assert "r.jpg" in said[0]
    assert "left out 1 image" in said[1]


def test_the_class_map_may_name_a_class_that_only_the_predictions_have(tmp_path):
    labels = put_coco(tmp_path)
    found = put(tmp_path / "found.csv", "file,class,score,x1,y1,x2,y2\nq.jpg,Strix,0.5,20,10,60,30\n")
    assert scene_of(read_labels_and_predictions(labels, found, quiet, {"Strix": "owl"})[1])["q"] == SCENE["q"]
    with pytest.raises(InputError, match="no label file has a class 'strix'"):
        read_labels_and_predictions(labels, found, quiet, {"strix": "owl"})


@pytest.mark.parametrize("numbers", ["0.5;20;10;1,278;30", "0,5;20;10;1.278;30", "1;20;10;1,278.0;30"])
def test_a_separator_of_thousands_is_not_taken_for_a_decimal_mark(tmp_path, numbers):
    truth, start = read_labelled(put_coco(tmp_path), quiet), "file;class;score;x1;y1;x2;y2\nq.jpg;owl;"
    found = read_predictions(put(tmp_path / "found.csv", start + "0,5;20;10;60,125;30"), truth, quiet)
    assert found.boxes.tolist() == [[20, 10, 60.125, 30]]
    with pytest.raises(InputError, match=f"line 2: .*'{numbers.split(';')[3]}' may be in thousands"):
        read_predictions(put(tmp_path / "found.csv", start + numbers), truth, quiet)


def test_scoring_a_file_of_predictions_needs_the_images_but_not_their_pixels(tmp_path):
    labels, found = put_coco(tmp_path), put(tmp_path / "found.json", [])
    image = put(tmp_path / "q.jpg", (tmp_path / "q.jpg").read_bytes()[:-500])
    assert "q.jpg" in refusal(labels)
    assert scene_of(read_labels_and_predictions(labels, found, quiet, {})[0]) == SCENE
    image.unlink()
    with pytest.raises(InputError, match=r"'q\.jpg' is missing"):
        read_labels_and_predictions(labels, found, quiet, {})


def test_images_that_were_only_measured_are_not_taken_for_copies(tmp_path):
    for name in CLASSES:
        put_image(tmp_path / "set" / name / "p.jpg")
    found, said = put(tmp_path / "found.csv", "file,class\nowl/p.jpg,owl\nfruit bat/p.jpg,owl\n"), []
    assert len(read_labels_and_predictions(tmp_path / "set", found, said.append, {})[0]) == 2
    assert said == []


def test_a_results_list_uses_the_ids_of_the_labels(tmp_path):
    truth = read_labelled(put_coco(tmp_path), quiet)
    results = [entry | {"score": 0.5} for entry in coco()["annotations"]]
    assert scene_of(read_predictions(put(tmp_path / "found.json", results), truth, quiet)) == SCENE
    assert len(read_predictions(put(tmp_path / "found.json", []), truth, quiet).boxes) == 0


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([{"image_id": 1, "category_id": 0, "bbox": [1, 1, 2, 2], "score": 1}], "category_id 0"),
        (coco(), "none of its boxes has a score"),
        ([coco()["annotations"][0] | score for score in ({"score": 1}, {})], r"\[1\]: the score is missing"),
        (coco({"other": []}), "none of its images"),
        (coco({"a/p": [], "b/p": []}), "ambiguous"),
    ],
)
def test_predictions_that_do_not_fit_are_refused(tmp_path, content, expected):
    truth = read_labelled(put_coco(tmp_path), quiet)
    with pytest.raises(InputError, match=expected):
        read_predictions(put(tmp_path / "found.json", content), truth, quiet)


def test_written_predictions_are_read_back_and_never_taken_for_a_folders_labels(tmp_path):
    truth = read_labelled(put_voc(tmp_path), quiet)
    categories = tuple(Category(name, 10 + index) for index, name in enumerate(truth.class_names()))
    images = read_images(tmp_path / "JPEGImages", quiet)
    found = Predictions(images, categories, truth.offsets, truth.boxes + 1, truth.classes, np.array([0.9, 0.1, 1 / 3]))
    write_found(found, tmp_path / "found.json")
    again = read_predictions(tmp_path / "found.json", truth, quiet)
    assert (scene_of(again), again.scores.tolist()) == (scene_of(found), found.scores.tolist())
    assert len(json.loads((tmp_path / "found.json").read_text())["images"]) == 3
    assert read(tmp_path) == SCENE


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    file = put(tmp_path / "out.json", "old")
    with pytest.raises(OSError, match="full"), atomic_write(file) as temporary:
        temporary.write_text("half")
        raise OSError("full")
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "old")


def test_reading_and_scoring_import_no_torch_and_check_no_settings():
    script = (
        "import sys, acclimate.data.checking, acclimate.data.reading, acclimate.data.writing\n"
        "assert 'acclimate.config' not in sys.modules\n"
        "import acclimate.data.run_data, acclimate.evaluation.detection\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_file_that_starts_with_zeros_is_not_taken_for_an_empty_one(tmp_path):
    with pytest.raises(InputError, match="did not write it"):
        acclimate.check(put_coco(tmp_path), save_coco=put(tmp_path / "disk.img", bytes(5000) + b"data"))


@pytest.mark.parametrize("format_name", WRITERS)
def test_invisible_differences_do_not_make_another_class(tmp_path, format_name):
    typed = "fruit\u00a0be\u0301te\u200b "
    path = WRITERS[format_name](tmp_path, {"p": [(typed, 1, 1, 9, 9)]}, [typed])
    assert read_labelled(path, quiet).class_names() == ("fruit b\u00e9te",)
