import pytest
from data.scenes import (
    CLASSES,
    SCENE,
    notices,
    put,
    put_image,
    put_images,
    put_yolo,
    put_yolo_labels,
    quiet,
    read,
    refusal,
    scene_of,
)

from acclimate.data.checking import check_data
from acclimate.data.reading import read_images, read_labelled

NAMES = "names: [owl, fruit bat]\n"
BOX = [("owl", 20, 10, 60, 30)]
OTHER = {"s": BOX}


@pytest.fixture
def root(tmp_path):
    put_yolo(tmp_path / "set")
    return tmp_path / "set"


@pytest.mark.parametrize(
    "keys",
    [
        "path: .\ntrain: images/train\nval:\ntest: null\n",
        "path: ../datasets/set\ntrain: images/train\n",
        "path: C:\\data\\set\ntrain: images\\train\n",
        "train: /content/drive/set/images/train\n",
        "train: ../images/train\nval: ../valid/images\n",
        "train: [images/train]\nval: images/train\n",
        "train: train.txt\n",
        "nc: 2\n",
    ],
)
def test_the_ways_to_name_a_split(root, keys):
    put(root / "train.txt", "./images/train/p.jpg\r\ndata/images/train/q.jpg\n\n/old/set/images/train/r.jpg")
    report = check_data(put(root / "data.yaml", keys + NAMES))
    assert scene_of(report.data) == SCENE
    assert report.splits == {"train": 3}


def test_a_split_of_several_folders_and_an_unlabelled_test_split(root):
    put_images(root / "more/images", OTHER)
    put_yolo_labels(root / "more/labels", OTHER)
    put_images(root / "images/val", {"v": BOX})
    put_yolo_labels(root / "labels/val", {"v": BOX})
    put_image(root / "images/test/t.jpg")
    file = put(root / "data.yaml", "train: [images/train, more/images]\nval: images/val\ntest: images/test\n" + NAMES)
    said = []
    assert scene_of(read_labelled(file, quiet, split="train")) == SCENE | OTHER
    validation = read_labelled(file, said.append, split="test")
    assert scene_of(validation) == {"v": BOX}
    assert "took its val split" in said[-1]
    everything = read_images(root, quiet)
    assert validation.images.ids[0] == everything.ids[everything.names.index("images/val/v.jpg")]


def test_nothing_in_the_file_is_run_and_names_stay_as_typed(root):
    marker = root / "ran"
    text = f"train: images/train\nnames:\n  0: no\n  1: 007\ndownload: |\n  open('{marker}', 'w')\n"
    text += f"other: !!python/object/apply:os.mkdir ['{marker}']\n"
    assert check_data(put(root / "data.yaml", text)).data.class_names() == ("no", "007")
    assert not marker.exists()


@pytest.mark.parametrize(
    "line",
    [
        "\ufeff0\t0.5\t0.5  0.5 0.5 \r\n\r\n",
        "0.0 5e-1 .5 0.50 0.5",
        "0,0.5,0.5,0.5,0.5",
        "0, 0.5, 0.5, 0.5, 0.5",
        "0 0,5 0,5 0,5 0,5",
        "0;0,5;0,5;0,5;0,5",
        "# drawn again\n0 0.5 0.5 0.5 0.5 # sure",
        "0 0.5 0.5 0.5 0.5 0.93",
        "0 0.25 0.5 0.5 0.25 0.75 0.5 0.5 0.75",
    ],
)
def test_the_ways_to_write_a_line(root, line):
    put(root / "labels/train/q.txt", line)
    assert read(root) == SCENE


def test_keypoints_are_not_a_polygon(root):
    put(root / "labels/train/q.txt", "0 0.5 0.5 0.5 0.5 0.1 0.1 2 0.9 0.9 2")
    put(root / "data.yaml", "train: images/train\nkpt_shape: [2, 3]\n" + NAMES)
    assert read(root) == SCENE


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("0 20 10 40 20", "pixels"),
        ("2 0.5 0.5 0.5 0.5", "class 2 is not among the 2 classes"),
        ("0 0.5 0.5 0.5", "4 of the 5 values"),
        ("0 0.5 0.5 nan 0.5", "'nan'"),
        ("0.5 0.5 0.5 0.5 0", "whole number"),
        ("0 0.5 0.5 0.5 0.5 0.1 0.1 2", "kpt_shape"),
    ],
)
def test_a_bad_line_is_named(root, line, expected):
    put(root / "labels/train/q.txt", f"\n{line}")
    assert "q.txt, line 2" in refusal(root)
    assert expected in refusal(root)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("train: images/gone\n" + NAMES, "images/gone"),
        ("train: images/train\nnc: 3\n" + NAMES, "nc is 3"),
        ("train: images/train\nnames: owl, fruit bat", "not a list"),
        ("train: images/train\nnames: [owl\nnc: 1", "line 3"),
    ],
)
def test_a_bad_config_is_named(root, text, expected):
    assert expected in refusal(put(root / "data.yaml", text))


def test_files_without_a_partner_are_noticed(root):
    (root / "labels/train/r.txt").unlink()
    put_yolo_labels(root / "labels/train", OTHER)
    assert read(root) == SCENE
    assert "r.jpg" in notices(root)
    assert "s.txt" in notices(root)


@pytest.mark.parametrize("part", ["images/train", "labels/train", "labels"])
def test_a_part_of_the_data_set_finds_the_rest(root, part):
    assert read(root / part) == SCENE


def test_labelimg_folders_each_have_their_own_class_order(tmp_path):
    for folder, scene, classes in (("north", SCENE, CLASSES), ("south", OTHER, CLASSES[::-1])):
        put_images(tmp_path / folder, scene)
        put_yolo_labels(tmp_path / folder, scene, classes)
        put(tmp_path / folder / "classes.txt", "\n".join(classes))
    assert read(tmp_path) == SCENE | OTHER


def test_darknet_lists_split_one_folder(tmp_path):
    put_images(tmp_path / "obj", SCENE | OTHER)
    put_yolo_labels(tmp_path / "obj", SCENE | OTHER)
    put(tmp_path / "obj.names", "owl\nfruit bat\n")
    put(tmp_path / "train.txt", "".join(f"data/obj/{stem}.jpg\n" for stem in SCENE))
    put(tmp_path / "valid.txt", "data/obj/s.jpg\n")
    assert scene_of(read_labelled(tmp_path, quiet, split="train")) == SCENE
    assert scene_of(read_labelled(tmp_path, quiet, split="test")) == read(tmp_path / "valid.txt") == OTHER


def test_label_studio_export_and_one_without_names(tmp_path):
    put_images(tmp_path / "images")
    put_yolo_labels(tmp_path / "labels")
    put(tmp_path / "notes.json", {"categories": [{"id": 0, "name": "owl"}], "info": {}})
    assert check_data(tmp_path).data.class_names() == ("0", "1")
    assert "classes.txt" in notices(tmp_path)
    put(tmp_path / "classes.txt", "owl\nfruit bat\n")
    assert read(tmp_path) == SCENE


def test_a_folders_config_is_found_with_any_line_ends_and_reported_when_empty(root):
    put(root / "data.yaml", "train: images/train\rnames:\r  0: owl\r  1: fruit bat\r")
    assert read(root) == SCENE
    put(root / "data.yaml", "")
    assert "not a YOLO data file" in refusal(root)


def test_a_label_file_may_end_in_capitals(tmp_path):
    config = put_yolo(tmp_path)
    for file in (tmp_path / "labels/train").iterdir():
        file.rename(file.with_suffix(".TXT"))
    assert read(config) == read(tmp_path / "images/train") == SCENE
