import shutil

import numpy as np
import pytest
from data.layouts import CITY_CLASSES, STREET, put_cityscapes, put_ids, street
from data.scenes import notices, put, quiet, read, refusal, scene_of

from acclimate.data.checking import check_data
from acclimate.data.formats import cityscapes
from acclimate.data.reading import read_images, read_labelled

AACHEN = "gtFine/train/aachen/aachen_000000_000019_gtFine_instanceIds.png"


@pytest.fixture
def city(tmp_path):
    return put_cityscapes(tmp_path / "cityscapes", tmp_path / "cityscapes")


@pytest.fixture
def opened(monkeypatch):
    """The id images that get opened."""
    files, original = [], cityscapes.open_image
    monkeypatch.setattr(cityscapes, "open_image", lambda file: files.append(file) or original(file))
    return files


def test_boxes_span_first_to_last_pixel_and_bare_label_ids_are_crowds(city):
    report = check_data(city / "leftImg8bit/train")
    assert (report.format, list(scene_of(report.data).values())) == ("Cityscapes", [STREET] * 2)
    assert report.data.ignored.tolist() == [True, False, False, False] * 2
    assert [(category.id, category.name) for category in report.data.categories] == list(enumerate(CITY_CLASSES))
    assert report.data.images.ids[0] == "aachen_000000_000019_leftImg8bit.png"
    assert report.notices == (f"Dropped 2 boxes without area (first: {city / AACHEN}, instance 24001).",)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (12, 17)])
def test_runs_give_the_boxes_that_masks_do(shape):
    ids = np.random.default_rng(0).integers(0, 65536, 40).astype(np.uint16)
    ids = np.random.default_rng(1).choice(ids, shape).repeat(2, 1)
    places = {value: np.argwhere(ids == value)[:, ::-1] for value in np.unique(ids).tolist()}
    values, corners = cityscapes.instance_boxes(ids)
    assert values.tolist() == list(places)
    assert corners.tolist() == [[*xy.min(0), *xy.max(0)] for xy in places.values()]


def test_three_fog_levels_share_one_reading_of_their_labels(city, opened):
    assert list(read(city / "leftImg8bit_foggy/train").values()) == [STREET] * 6
    assert len(opened) == 2


def test_a_missing_fog_level_gets_a_notice(city):
    assert "fog level" not in notices(city / "leftImg8bit_foggy/train")
    next(city.glob("leftImg8bit_foggy/train/aachen/*0.01.png")).unlink()
    assert "a fog level is missing for 1 scene" in notices(city / "leftImg8bit_foggy/train")


def test_splits_cities_and_the_test_split_without_labels(city):
    assert check_data(city / "leftImg8bit").splits == {"train": 2, "val": 1, "test": 1}
    assert len(read(city / "leftImg8bit/train/bremen")) == 1
    assert {path.parent.name for path in read_labelled(city / "leftImg8bit", quiet, split="test").images.paths} == {
        "lindau"
    }


def test_a_target_is_its_pictures_and_no_label_is_opened(city, opened):
    assert len(read_images(city / "leftImg8bit_foggy/train", quiet)) == 6
    assert len(read_images(city, quiet)) == 16
    assert not opened


def test_the_root_serves_if_it_has_one_set_of_images(city):
    assert "several sets of images" in refusal(city)
    shutil.rmtree(city / "leftImg8bit")
    assert check_data(city).splits == {"train": 6, "val": 3, "test": 3}


def test_archives_unpacked_into_folders_of_their_own(tmp_path):
    images = put_cityscapes(tmp_path / "leftImg8bit_trainvaltest", tmp_path / "gtFine_trainvaltest")
    assert list(read(images / "leftImg8bit/val").values()) == [STREET]


def test_labels_alone_or_images_alone_get_a_hint(city):
    assert "Pass the folder of the images" in refusal(city / "gtFine/train")
    shutil.rmtree(city / "gtFine")
    assert "put gtFine beside leftImg8bit" in notices(city / "leftImg8bit/train")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "these labels are missing"),
        (lambda file: put(file, file.read_bytes()[:60]), "cannot be read"),
        (lambda file: put_ids(file, street().astype(np.uint8)), "need 16-bit gray"),
        (lambda file: put_ids(file, street()[::2, ::2]), "is declared as 40x20"),
    ],
)
def test_a_bad_id_image_is_named(city, damage, message):
    damage(city / AACHEN)
    text = refusal(city / "leftImg8bit/train")
    assert text.startswith(str(city / AACHEN)) and message in text


def test_a_star_maps_the_classes_that_are_not_named(city):
    cars = read_labelled(city / "leftImg8bit/val", quiet, {"car": "car", "*": None})
    assert cars.class_names() == ("car",) and list(scene_of(cars).values()) == [[STREET[0], STREET[2]]]
    assert read_labelled(city / "leftImg8bit/val", quiet, {"*": "thing"}).class_names() == ("thing",)
