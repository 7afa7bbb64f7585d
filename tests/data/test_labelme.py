import pytest
from data.scenes import SCENE, labelme, notices, put, put_image, put_labelme, read, refusal


def shape(kind, points, **more):
    return {"label": "owl", "shape_type": kind, "points": points, **more}


@pytest.mark.parametrize(
    ("shapes", "boxes"),
    [
        ([shape("circle", [[30, 20], [33, 24]])], [(25, 15, 35, 25)]),
        ([shape(None, [[1, 9], [5, 2], ["8.5", 7]])], [(1, 2, 8.5, 9)]),
        ([shape("polygon", [[x, 1], [x + 4, 1], [x, 6]], group_id=0) for x in (2, 30)], [(2, 1, 34, 6)]),
        ([shape("rectangle", [[x, 1], [x + 4, 6]], group_id=0) for x in (2, 30)], [(2, 1, 6, 6), (30, 1, 34, 6)]),
    ],
)
def test_shapes_become_boxes(tmp_path, shapes, boxes):
    put_image(tmp_path / "p.jpg")
    assert read(put(tmp_path / "p.json", labelme(shapes))) == {"p": [("owl", *box) for box in boxes]}


def test_points_and_lines_are_passed_over_with_a_notice(tmp_path):
    put_labelme(tmp_path)
    put(tmp_path / "r.json", labelme([shape("point", [[1, 1]]), shape("line", [[1, 1], [9, 9]])]))
    assert read(tmp_path) == SCENE
    assert "points and lines, which enclose nothing: 2" in notices(tmp_path)


def test_labels_saved_into_another_folder(tmp_path):
    put_image(tmp_path / "camera/p.jpg")
    put(tmp_path / "out/p.json", labelme([shape("rectangle", [[1, 1], [9, 9]])], "..\\camera\\p.jpg"))
    assert read(tmp_path / "out") == read(tmp_path) == {"p": [("owl", 1, 1, 9, 9)]}


def test_images_without_a_file_are_empty_only_among_labelled_ones(tmp_path):
    put_labelme(tmp_path / "done")
    (tmp_path / "done/r.json").unlink()
    put_image(tmp_path / "later/s.jpg")
    assert read(tmp_path) == SCENE
    assert "r.jpg" in notices(tmp_path)
    assert "s.jpg" in notices(tmp_path)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "q.json, line 1"),
        ({}, "q.json: it has no list"),
        (labelme([shape("polygon", [1, 2])]), "q.json, shapes[0]"),
    ],
)
def test_a_damaged_file_is_not_taken_for_an_empty_image(tmp_path, content, expected):
    put_labelme(tmp_path)
    put(tmp_path / "q.json", content)
    assert expected in refusal(tmp_path)
