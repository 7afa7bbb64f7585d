import shutil

import pytest
from data.class_sets import PETS, classes_of, put_pets, run
from data.scenes import notices, put, put_coco, put_image, quiet, refusal

import acclimate
from acclimate.data.checking import check_data
from acclimate.data.reading import read_images, read_labelled, task_of
from acclimate.data.records import pooled
from acclimate.errors import InputError


def put_all(folder, *names):
    for name in names:
        put_image(folder / name, (8, 6))
    return folder


@pytest.mark.parametrize("inside", ["", "images", "amazon/images", "train", "train/images", "images/train"])
def test_each_image_is_one_whole_box_of_its_folders_class(tmp_path, inside):
    put_pets(tmp_path / inside)
    data = read_labelled(tmp_path, quiet)
    assert (data.task, task_of(tmp_path)) == ("classification", "classification")
    assert classes_of(data) == PETS
    assert data.boxes.tolist() == [[0, 0, 8, 6]] * 4
    assert data.offsets.tolist() == [0, 1, 2, 3, 4]


def test_sub_folders_belong_to_their_class(tmp_path):
    put_all(tmp_path, "cat/cam1/a.png", "cat/2024-05-01/b.png", "cat/c.png", "dog/cam1/a.png", "dog/2024-05-01/x/b.png")
    assert read_labelled(tmp_path, quiet).boxes_per_class().tolist() == [3, 2]


def test_splits_share_their_classes_and_one_without_class_folders_is_left_out(tmp_path):
    put_pets(tmp_path / "Train")
    put_all(tmp_path, "valid/sea lion/9.png", "test/1.png", "extra/1.png")
    report = check_data(tmp_path)
    assert report.splits == {"train": 4, "val": 1}
    assert "test split have no classes" in notices(tmp_path)
    assert "1 image outside the split folders" in notices(tmp_path)
    scored = read_labelled(tmp_path, quiet, split="test")
    assert (classes_of(scored), scored.categories) == ({"sea lion/9.png": "sea lion"}, report.data.categories)
    assert len(read_images(tmp_path, quiet)) == 7


@pytest.mark.parametrize("inside", ["", "train"])
def test_a_class_may_be_called_train(tmp_path, inside):
    put_all(tmp_path / inside, "bus/1.png", "train/1.png")
    assert read_labelled(tmp_path, quiet).class_names() == ("bus", "train")


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        (["images/train/a.png", "images/val/b.png"], "two or more classes"),
        (["train/images/a.png", "valid/images/b.png"], "two or more classes"),
        (["cat/a.png", "cat/b.png"], "two or more classes"),
        (["train/cat/a.png", "val/cat/b.png"], "'cat' would be the only class"),
        (["cat/a.png", "dog/a.png", "stray.png"], "1 loose image (stray.png)"),
        (["cam1/a.png", "Camera 02/a.png"], "not named like classes"),
        (["2024-05-01/a.png", "20240502_dawn/a.png"], "not named like classes"),
        (["DCIM/100CANON/a.png", "DCIM/101CANON/a.png"], "not named like classes"),
        (["images/a.png", "masks/a.png"], "not named like classes"),
        ([f"{domain}/{name}/a.png" for domain in ("shop", "web") for name in ("cat", "dog")], "several data sets"),
        ([f"{domain}/images/{name}/a.png" for domain in ("shop", "web") for name in "01"], "several data sets"),
        ([f"{domain}/{split}/a.png" for domain in ("shop", "web") for split in ("train", "val")], "several data sets"),
    ],
)
def test_folders_that_need_not_be_classes_stay_images_without_labels(tmp_path, names, reason):
    put_all(tmp_path, *names)
    assert task_of(tmp_path) is None
    assert len(check_data(tmp_path).data) == len(read_images(tmp_path, quiet)) == len(names)
    with pytest.raises(InputError, match="no labels were found") as error:
        run(tmp_path)
    assert reason in str(error.value)


@pytest.mark.parametrize(
    ("passed", "trace", "content"),
    [
        ("set", "set/labels/north/a.txt", ""),
        ("set/images", "set/annotations/all.json", "{}"),
        ("set", "set/via.json", '{"a.png": {"regions": []}}'),
        ("set", "set/boxes.csv", "image,x,y,label\na.png,1,2,owl"),
        ("set", "set/images/classes.txt", "owl"),
        ("set", "set.json", '{"images": []}'),
    ],
)
def test_a_detection_set_without_readable_labels_is_not_taken_for_classes(tmp_path, passed, trace, content):
    put_all(tmp_path / "set/images", "north/a.png", "south/b.png")
    assert task_of(tmp_path / passed) == "classification"
    put(tmp_path / trace, content)
    assert task_of(tmp_path / passed) is None
    assert trace.split("/")[:2][-1] in notices(tmp_path / passed)


def test_a_class_list_settles_every_doubt_and_gives_the_order(tmp_path):
    put_all(tmp_path, *(f"day {day}/{light}/a.png" for day in (1, 2) for light in ("dim", "bright")))
    assert task_of(tmp_path) is None
    put(tmp_path / "classes.txt", "day 2\nday 3\nday 1\n")
    data = read_labelled(tmp_path, quiet)
    assert (data.class_names(), data.boxes_per_class().tolist()) == (("day 2", "day 3", "day 1"), [2, 0, 2])


def test_a_dropped_class_takes_its_images_along(tmp_path):
    put_all(put_pets(tmp_path), "owl/1.png")
    data = read_labelled(tmp_path, quiet, {"cat": None, "owl": "bird"})
    assert (data.task, data.offsets.tolist()) == ("classification", [0, 1, 2, 3])
    assert classes_of(data) == {"owl/1.png": "bird", "sea lion/1.png": "sea lion", "sea lion/2.png": "sea lion"}
    with pytest.raises(InputError, match="drops every image"):
        read_labelled(tmp_path, quiet, {"*": None})
    with pytest.raises(InputError, match="all its training images are of the class 'pet'"):
        run(tmp_path, class_map={"*": "pet"})


def test_holding_out_and_pooling_keep_one_class_an_image(tmp_path):
    source = put_all(tmp_path / "source", *(f"{name}/{index}.png" for name in ("cat", "dog") for index in range(10)))
    said = []
    data = run(source, said.append, target_test=put_pets(tmp_path / "test"))
    assert (len(data.source), len(data.source_val)) == (18, 2)
    assert "has images of 'sea lion', but the source has none" in said[1]
    joined = pooled(data.source_val, data.target_test)
    assert {part.task for part in (data.source, data.source_val, joined)} == {"classification"}
    assert classes_of(joined.take([2, 3])) == {"cat/1.png": "cat", "cat/my cat.png": "cat"}
    assert len(joined) == len(joined.classes) == 4


def test_sets_that_cannot_be_scored_together_are_refused(tmp_path):
    pets, boxes = put_pets(tmp_path / "pets"), put_coco(tmp_path / "boxes")
    with pytest.raises(InputError, match=r"--target-test .* labels for detection .* source is for classification"):
        run(pets, target_test=boxes)
    with pytest.raises(InputError, match=r"--source-val .* labels for classification"):
        run(boxes, source_val=pets)
    with pytest.raises(InputError, match="no class in common with the source"):
        run(pets, target_test=put_all(tmp_path / "digits", "0/a.png", "1/a.png"))
    assert len(run(boxes, target=pets).target) == 4


def test_check_counts_images_by_class_and_notices_copies_in_two(tmp_path):
    shutil.copy(put_pets(tmp_path) / "cat/1.png", tmp_path / "sea lion/3.png")
    text = acclimate.check(tmp_path).text()
    assert {"cat 0 2", "sea lion 1 3"} <= {" ".join(line.split()) for line in text.splitlines()}
    assert "3.png is 'sea lion', but" in text
    assert "box" not in text.replace(str(tmp_path), "").lower()
    with pytest.raises(InputError, match=r"--save-coco: .* one class for each image"):
        acclimate.check(tmp_path, save_coco=tmp_path / "copy.json")
    assert not (tmp_path / "copy.json").exists()
    assert "broken.png" in refusal(put(tmp_path / "cat/broken.png", "x").parents[1])
