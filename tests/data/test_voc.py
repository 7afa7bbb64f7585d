import pytest
from data.scenes import (
    SCENE,
    notices,
    put,
    put_image,
    put_images,
    put_voc,
    put_voc_labels,
    quiet,
    read,
    refusal,
    scene_of,
    voc,
    voc_object,
)

from acclimate.data.checking import check_data
from acclimate.data.reading import read_labelled

BOX = ("owl", 20, 10, 60, 30)


@pytest.fixture
def root(tmp_path):
    return put_voc(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        voc(voc_object(*BOX), filename="p.jpg"),
        voc(voc_object(*BOX), size=(0, 0)),
        voc(voc_object(" owl\n", "20.0", " 10 ", 60, 30, "<difficult/>")),
        voc(voc_object("owl", 60, 30, 20, 10)),
        voc(voc_object(*BOX, voc_object("beak", 1, 1, 5, 5).replace("object>", "part>"))),
        voc(
            voc_object(
                "owl",
                30,
                0,
                50,
                40,
                "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>",
            )
        ),
        "\n<?xml version='1.0'?>" + voc(voc_object(*BOX)).replace("<annotation>", "<annotation xmlns='urn:x'>"),
        voc(voc_object(*BOX)).encode("utf-16"),
    ],
)
def test_quirks_read_like_the_clean_file(root, text):
    put(root / "Annotations/q.xml", text)
    assert read(root) == SCENE


def test_the_stated_name_counts_where_the_stem_finds_no_single_image(root):
    (root / "Annotations/q.xml").unlink()
    put(root / "Annotations/0001.xml", voc(voc_object(*BOX), filename="D:\\old\\q.jpg"))
    assert read(root) == SCENE
    put_image(root / "JPEGImages/p.png")
    assert "ambiguous" in refusal(root)


def test_difficult_objects_are_ignored(root):
    put(root / "Annotations/q.xml", voc(voc_object(*BOX, "<difficult>1</difficult>")))
    assert read_labelled(root, quiet).ignored.tolist() == [False, False, True]


def test_image_sets_give_the_splits(root):
    for name, text in {"trainval": "p\nq\n", "val": "q\n", "owl_train": "p  1\nq -1\n"}.items():
        put(root / f"ImageSets/Main/{name}.txt", text)
    put_image(root / "SegmentationClass/p.png")
    assert list(scene_of(read_labelled(root, quiet, split="train"))) == ["p"]
    assert list(scene_of(read_labelled(root, quiet, split="test"))) == ["q"]
    assert read(root / "ImageSets/Main/val.txt") == {"q": [BOX]}
    assert "r.xml" in notices(root)
    put(root / "ImageSets/Main/val.txt", "q\ngone\n")
    assert "val.txt, line 2" in refusal(root)


def test_folders_give_the_splits_and_may_reuse_names(tmp_path):
    for split, scene in (("train", SCENE), ("test", {"p": [BOX]})):
        put_images(tmp_path / "images" / split, scene)
        put_voc_labels(tmp_path / "annotations" / split, scene)
    test = read_labelled(tmp_path, quiet, split="test")
    assert (test.images.names, scene_of(test)) == (("images/test/p.jpg",), {"p": [BOX]})


def test_cvat_declares_classes_without_boxes(root):
    put(root / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\nowl:1,2,3::\nmoth:4,5,6::\n")
    put(root / "ImageSets/Main/default.txt", "p\nq\nr\n")
    assert check_data(root).data.class_names() == ("owl", "moth", "fruit bat")


def test_one_file_or_the_label_folder_is_enough(root):
    assert read(root / "Annotations") == SCENE
    assert read(root / "Annotations/q.xml") == {"q": [BOX]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "q.xml, line 1"),
        (voc(voc_object(*BOX))[:-20], "q.xml, line 3"),
        (voc(voc_object("owl", "20,5", 10, 60, 30)), "q.xml, object 1: <xmin> is '20,5'"),
        (voc("<object><name>owl</name></object>"), "<bndbox>"),
        (voc(voc_object(*BOX), size=(160, 80)), "160x80"),
    ],
)
def test_a_bad_file_is_named(root, text, expected):
    put(root / "Annotations/q.xml", text)
    assert expected in refusal(root)


def test_a_missing_image_is_refused_even_if_a_stale_name_finds_another(root):
    (root / "JPEGImages/q.jpg").unlink()
    assert "q.xml: its image" in refusal(root)
    put(root / "Annotations/q.xml", voc(voc_object(*BOX), filename="p.jpg"))
    assert "q.xml: another label file" in refusal(root)
