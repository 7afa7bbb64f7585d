import shutil

import pytest
from data.scenes import SCENE, put, put_coco, put_image, put_images, quiet, scene_of

from acclimate.data import probing
from acclimate.data.records import pooled
from acclimate.data.run_data import read_run_data
from acclimate.errors import InputError

MANY = {f"m{index}": [("owl", index, 1, index + 9, 9)] for index in range(40)}
TEST = {"t": [("owl", 1, 1, 9, 9), ("moth", 2, 2, 8, 8)]}


def run(source, notify=quiet, **options):
    defaults = {"target": None, "source_val": None, "target_test": None, "class_map": None, "seed": 0}
    return read_run_data(source=source, notify=notify, **defaults | options)


def test_a_seeded_tenth_is_held_out_with_its_boxes(tmp_path):
    source, said = put_coco(tmp_path, MANY), []
    data = run(source, said.append)
    assert (len(data.source), len(data.source_val)) == (36, 4)
    assert scene_of(data.source) | scene_of(data.source_val) == MANY
    assert "4 of its 40 images are held out" in said[0]
    assert run(source).fingerprints() == data.fingerprints() != run(source, seed=1).fingerprints()


def test_holding_out_spares_rare_classes_and_keeps_copies_together(tmp_path):
    source = put_coco(tmp_path, MANY | {"m0": [("fruit bat", 1, 1, 9, 9)]})
    for index in range(0, 40, 2):
        shutil.copy(tmp_path / f"m{index}.jpg", tmp_path / f"m{index + 1}.jpg")
    for seed in range(15):
        data = run(source, seed=seed)
        held = {int(stem[1:]) for stem in scene_of(data.source_val)}
        assert 0 not in held
        assert held == {index ^ 1 for index in held}


def test_a_handful_of_images_is_all_trained_on(tmp_path):
    data = run(put_coco(tmp_path))
    assert (scene_of(data.source), data.source_val) == (SCENE, None)


def test_the_own_validation_split_is_used_unless_another_is_given(tmp_path):
    put_coco(tmp_path / "set/train", MANY)
    put_coco(tmp_path / "set/valid")
    put(tmp_path / "set/test/labels.json", '{"images": [ never read')
    data = run(tmp_path / "set")
    assert (scene_of(data.source), scene_of(data.source_val)) == (MANY, SCENE)
    other = put_coco(tmp_path / "other", TEST, ["moth", "owl"])
    assert scene_of(run(tmp_path / "set", source_val=other).source_val) == TEST


def test_the_test_set_is_only_reported_on(tmp_path):
    source, said = put_coco(tmp_path / "source", MANY), []
    test = put_coco(tmp_path / "test", TEST, ["moth", "owl"])
    put_images(tmp_path / "target")
    shutil.copy(tmp_path / "test/t.jpg", tmp_path / "target/renamed.jpg")
    with_test = run(source, said.append, target=tmp_path / "target", target_test=test).fingerprints()
    assert with_test.pop("target_test")
    assert with_test == run(source, target=tmp_path / "target").fingerprints()
    assert any("'moth'" in notice for notice in said)
    assert any("shares 1 image with the target" in notice and "renamed.jpg" in notice for notice in said)


def test_a_mapped_class_has_to_be_in_just_one_of_the_files(tmp_path):
    source, test = put_coco(tmp_path / "source"), put_coco(tmp_path / "test", TEST, ["moth", "owl"])
    assert run(source, target_test=test, class_map={"moth": None}).target_test.class_names() == ("owl",)
    with pytest.raises(InputError, match="'moth'"):
        run(source, class_map={"moth": None})


def test_fingerprints_follow_content_and_not_location(tmp_path):
    def fingerprints(root):
        return run(root / "source/labels.json", target=root / "target").fingerprints()

    put_coco(tmp_path / "a/source")
    put_images(tmp_path / "a/target")
    before = fingerprints(tmp_path / "a")
    root = (tmp_path / "a").rename(tmp_path / "b")
    assert fingerprints(root) == before
    put_image(root / "target/q.jpg")
    assert [fingerprints(root)[role] == before[role] for role in ("source", "target")] == [True, False]
    labels = root / "source/labels.json"
    labels.write_text(labels.read_text().replace("16", "17"))
    assert fingerprints(root)["source"] != before["source"]


def test_each_image_is_verified_once(tmp_path, monkeypatch):
    verified, verify = [], probing._verify
    monkeypatch.setattr(probing, "_verify", lambda path: verified.append(path.name) or verify(path))
    source = put_coco(tmp_path)
    run(source, target=tmp_path, target_test=source)
    assert sorted(verified) == ["p.jpg", "q.jpg", "r.jpg"]


@pytest.mark.parametrize("mistyped", ["target", "target_test", "pseudo_labels"])
def test_a_mistyped_path_is_refused_before_any_image_is_opened(tmp_path, monkeypatch, mistyped):
    monkeypatch.delattr(probing, "_verify")
    with pytest.raises(InputError, match=r"gone: .*no such file"):
        run(put_coco(tmp_path), **{"target": tmp_path, mistyped: tmp_path / "gone"})


def test_target_labels_are_a_training_split_with_a_role_of_their_own(tmp_path):
    source, said = put_coco(tmp_path / "source"), []
    put_coco(tmp_path / "target/train", TEST, ["moth", "owl"])
    put_coco(tmp_path / "target/test", {"u": TEST["t"]}, ["moth", "owl"])
    shutil.copy(tmp_path / "target/train/t.jpg", tmp_path / "target/test/u.jpg")
    options = {"target_test": tmp_path / "target", "class_map": {"moth": None}}
    data = run(source, said.append, target_labels=tmp_path / "target", **options)
    assert scene_of(data.target_labels) == {"t": TEST["t"][:1]}
    assert data.fingerprints().keys() - run(source, **options).fingerprints().keys() == {"target_labels"}
    assert "The target test set shares 1 image with the labelled target set" in said[-1]


def test_empty_source_images_leave_training_only_on_request_and_stay_in_validation(tmp_path):
    source, val, said = put_coco(tmp_path / "source"), put_coco(tmp_path / "val"), []
    data = run(source, said.append, source_val=val, drop_empty_source=True)
    assert (scene_of(data.source), scene_of(data.source_val)) == ({"p": SCENE["p"], "q": SCENE["q"]}, SCENE)
    assert said == ["Left 1 source image without boxes out of training."]


def test_pooling_joins_two_sets_and_matches_classes_by_name(tmp_path):
    other = TEST | {"u": [("moth", 1, 1, 5, 5)], "v": [("fruit bat", 3, 3, 7, 7)]}
    second = put_coco(tmp_path / "b", other, ["moth", "fruit bat", "owl"])
    data = run(put_coco(tmp_path / "a"), target_labels=second)
    both = pooled(data.source, data.target_labels)
    assert scene_of(both) == SCENE | {"t": TEST["t"][:1], "u": [], "v": other["v"]}
    assert both.categories == data.source.categories and len(set(both.images.ids)) == len(both.images.sizes) == 6
