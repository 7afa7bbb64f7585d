import json

import pytest

from acclimate import InputError
from acclimate.data.pseudo_labels import read_pseudo_labels
from acclimate.data.reading import read_images, read_labelled
from acclimate.terminal import silence


@pytest.fixture
def read(scenes, tmp_path):
    source, target = read_labelled(scenes / "source.json", silence), read_images(scenes / "target", silence)

    def read(content, name="found.json", notify=silence):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return read_pseudo_labels(tmp_path / name, target, source, {}, 0.3, notify)

    read.image = target.names[2]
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
    assert "no class 'boat'" in notices[0] and "labels 1 of the target's 7 images" in notices[1]
    table = read(f"file,class,score,x1,y1,x2,y2\n{read.image},starfish,0.5,1,2,11,12\n", "found.csv")
    assert (table.owners().tolist(), table.boxes.tolist()) == ([2], [[1, 2, 11, 12]])


def test_what_would_teach_nothing_or_nonsense_is_refused(read):
    for content, message in (
        ([{"image_id": 1, "category_id": 1, "bbox": [0, 0, 5, 5], "score": 1}], "only ids"),
        (coco(read.image) | {"images": [{"id": 7, "file_name": read.image, "width": 9, "height": 9}]}, "at 9x9 px"),
        (coco("other.png", {"category_id": 5}), "none of its images"),
        (coco(read.image, {"category_id": 6}), "no label of"),
        (coco(read.image, {"category_id": 5, "score": 87}), "from 0 to 1"),
    ):
        with pytest.raises(InputError, match=message):
            read(content)
