import json

import pytest

from acclimate import InputError
from acclimate.data.reading import read_images
from acclimate.data.run_data import read_run_data
from acclimate.terminal import silence


@pytest.fixture
def read(scenes, tmp_path):
    sets = {"source": scenes / "source.json", "source_val": scenes / "source.json", "target": scenes / "target"}

    def read(content, name="found.json", notify=silence, class_map=None):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        outside = {"pseudo_labels": tmp_path / name, "outside_threshold": 0.3}
        return read_run_data(
            **sets, **outside, target_test=None, class_map=class_map, seed=0, notify=notify
        ).pseudo_labels

    read.image = read_images(sets["target"], silence).names[2]
    return read


def coco(image, *annotations):
    boxes = [{"id": 1, "image_id": 7, "bbox": [1, 2, 10, 10]} | annotation for annotation in annotations]
    categories = [{"id": 5, "name": "starfish"}, {"id": 6, "name": "boat"}]
    return {"images": [{"id": 7, "file_name": image}], "categories": categories, "annotations": boxes}


def test_images_and_classes_go_by_name_and_a_missing_score_is_sure(read):
    boxes = {"category_id": 5}, {"category_id": 5, "score": 0.2}, {"category_id": 6, "score": 0.9}
    notices = []
    labels = read(coco(read.image, *boxes), notify=notices.append)
    assert (labels.owners().tolist(), labels.boxes.tolist()) == ([2], [[1, 2, 11, 12]])
    assert labels.categories[labels.classes[0]].name == "starfish"
    assert "no class 'boat'" in notices[-2] and "labels 1 of the target's 7 images" in notices[-1]
    for header, score in (("score,", "0.5,"), ("", "")):
        table = read(f"file,class,{header}x1,y1,x2,y2\n{read.image},starfish,{score}1,2,11,12\n", "found.csv")
        assert (table.owners().tolist(), table.boxes.tolist()) == ([2], [[1, 2, 11, 12]])


def test_the_class_map_may_name_a_class_that_only_the_pseudo_labels_have(read):
    labels = read(coco(read.image, {"category_id": 6}), class_map={"boat": "starfish"})
    assert [labels.categories[index].name for index in labels.classes] == ["starfish"]
    with pytest.raises(InputError, match="no label file has a class 'bot'"):
        read(coco(read.image, {"category_id": 6}), class_map={"bot": "starfish"})


def test_what_would_teach_nothing_or_nonsense_is_refused(read):
    resized = {"id": 7, "file_name": read.image, "width": "9", "height": 9}
    for content, message in (
        ([{"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5], "score": 1}], "only ids"),
        (coco(read.image, {"category_id": 5}) | {"images": [resized]}, "at 9x9 px"),
        (coco(read.image), "holds no label"),
        (coco("other.png", {"category_id": 5}), "none of its images"),
        (coco(read.image, {"category_id": 6}), "no label of.*'boat'"),
        (coco(read.image, {"category_id": 5, "bbox": [0.1, 0.2, 0.3, 0.4]}), "fractions"),
        (coco(read.image, {"category_id": 5, "score": 87}), "from 0 to 1"),
    ):
        with pytest.raises(InputError, match=message):
            read(content)
