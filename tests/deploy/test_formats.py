"""What `predict` writes, read back by our own readers and as other tools read it."""

import csv
import json
import re
import shutil
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
import tiny
import yaml
from PIL import Image
from pycocotools.coco import COCO

import acclimate
from acclimate.cli import run
from acclimate.data.cells import guard, unguard
from acclimate.data.images import decode
from acclimate.data.reading import read_labelled
from acclimate.data.records import Category
from acclimate.data.writers.data_sets import yolo_numbers
from acclimate.data.writers.names import output_stems
from acclimate.deploy.model import Model
from acclimate.models.store import StoredModel, save_model

CLASSES = (Category("=1+1", 7), Category('a, "b" <c> & é', "x"), Category("no", 0))
NAMES = ("-1.png", "a.jpg", "a.png", "images/a.png", "val/turned.jpg")
OUTS = {"coco": "out.json", "coco-results": "out.json", "csv": "out.csv", "yolo": "out", "voc": "out"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A model, awkward images, and labels with ids of their own that hold every other box that the model finds."""
    folder, random = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    info = tiny.model_info().model_copy(update={"classes": CLASSES, "threshold": 0.3})
    save_model(StoredModel(tiny.detector(), info), folder / "model.safetensors")
    for name in NAMES:
        exif = Image.Exif()
        exif[0x0112] = 6 if "turned" in name else 1
        (folder / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(tiny.scene((60, 90), 3, random)[0]).save(folder / "photos" / name, exif=exif)
    acclimate.predict(folder, folder / "photos", out=folder / "labels.json", threshold=0)
    labels = json.loads((folder / "labels.json").read_text()) | {"info": {}}
    new_ids = {7: 0, "x": 7, 0: 3}
    labels["categories"] = [entry | {"id": new_ids[entry["id"]]} for entry in labels["categories"]]
    labels["images"] = [entry | {"id": 100 - entry["id"]} for entry in labels["images"]]
    labels["annotations"] = [
        box | {"image_id": 100 - box["image_id"], "category_id": new_ids[box["category_id"]]}
        for box in labels["annotations"][::2]
    ]
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


def content(path):
    files = [path] if path.is_file() else sorted(path.rglob("*"))
    return {file: file.is_file() and file.read_bytes() for file in files}


@pytest.mark.parametrize("format", OUTS)
def test_every_format_scores_as_the_model_does(site, tmp_path, format):
    expected, out = acclimate.evaluate(site / "labels.json", model=site), tmp_path / OUTS[format]
    acclimate.predict(site, site / "labels.json", out=out, format=format, threshold=0)
    scores = acclimate.evaluate(site / "labels.json", predictions=out, threshold=0.3)
    assert 0 < expected.ap50 < 100 and expected.threshold == 0.3
    assert (scores.ap, scores.f1, scores.count_error) == pytest.approx((expected.ap, expected.f1, expected.count_error))


@pytest.mark.parametrize(("format", "tolerance"), [("coco", 1e-3), ("csv", 1e-3), ("yolo", 1e-3), ("voc", 1.5)])
def test_the_output_is_a_data_set_with_each_box_on_its_own_image(site, tmp_path, format, tolerance):
    found = acclimate.predict(site, site / "photos", out=tmp_path / OUTS[format], format=format)
    assert found.images.names == NAMES and found.scores.min() >= 0.3 and np.diff(found.offsets).all()
    data = read_labelled(tmp_path / OUTS[format], print, split="train")
    pictures = [np.asarray(decode(path).resize((9, 6)), float) for path in data.images.paths]
    assert len(data) == len(NAMES)
    for index, path in enumerate(found.images.paths):
        same = np.argmin([np.abs(picture - decode(path).resize((9, 6))).mean() for picture in pictures])
        np.testing.assert_allclose(data.boxes[data.rows(same)], found.boxes[found.rows(index)], atol=tolerance)
        names = [data.categories[number].name for number in data.classes[data.rows(same)]]
        assert names == [CLASSES[number].name for number in found.classes[found.rows(index)]]


def test_yolo_is_laid_out_as_other_trainers_expect(site, tmp_path):
    acclimate.predict(site, site / "photos", out=tmp_path / "first", format="yolo", threshold=1)
    out = (tmp_path / "first").rename(tmp_path / "moved")
    config = yaml.safe_load((out / "data.yaml").read_text(encoding="utf-8"))
    assert config["names"] == {number: category.name for number, category in enumerate(CLASSES)}
    images = [path for path in (out / config["train"]).rglob("*") if path.is_file()]
    labels = {"/labels/".join(path.with_suffix(".txt").as_posix().rsplit("/images/", 1)) for path in images}
    assert labels == {path.as_posix() for path in (out / "labels").rglob("*.txt") if not path.read_text()}
    assert len(labels) == len(NAMES)
    with Image.open(out / "images/val/turned.jpg") as turned:
        assert turned.size == (60, 90) and not turned.getexif()
    assert yolo_numbers([Category("a", 1), Category("b", "0")]) == [1, 0]


def test_voc_has_whole_pixels_and_results_load_in_pycocotools(site, tmp_path):
    acclimate.predict(site, site / "labels.json", out=tmp_path / "voc", format="voc")
    root = ElementTree.parse(tmp_path / "voc/Annotations/val_turned.xml")
    assert root.findtext("object/bndbox/xmax").isdecimal() and root.findtext("size/width") == "60"
    found = acclimate.predict(site, site / "labels.json", out=tmp_path / "results.json", format="coco-results")
    assert len(COCO(site / "labels.json").loadRes(str(tmp_path / "results.json")).anns) == len(found.boxes)


def test_no_cell_is_a_formula_and_the_ids_are_the_users(site, tmp_path):
    acclimate.predict(site, site / "labels.json", out=tmp_path / "out.csv", threshold=0)
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert ("'=1+1", "7") in {(row["class"], row["class_id"]) for row in rows}
    assert (rows[0]["file"], rows[0]["image_id"]) == ("'-1.png", "99")


@pytest.mark.parametrize("name", ["a;=1+1;.jpg", "a\t@b", "a\n-b", 'a;"=1"', "'=a;'+b", "a;b'-c"])
def test_no_other_separator_brings_out_a_formula(name):
    assert not any(cell.lstrip('"').startswith(tuple("=+-@")) for cell in re.split(r"[;\t\n]", guard(name)))
    assert unguard(guard(name)) == name


@pytest.mark.parametrize("layout", ["coco", "splits", "yolo"])
def test_a_results_list_has_the_ids_of_any_data_set(site, tmp_path, layout):
    data, out = tmp_path / "data", tmp_path / "results.json"
    if layout == "yolo":
        acclimate.predict(site, site / "photos", out=data, format="yolo")
    else:
        for folder in (data,) if layout == "coco" else (data / "train", data / "test"):
            shutil.copy(site / "labels.json", shutil.copytree(site / "photos", folder))
    acclimate.predict(site, data, out=out, format="coco-results", threshold=0)
    expected = acclimate.evaluate(data, model=site).ap
    assert acclimate.evaluate(data, predictions=out).ap == pytest.approx(expected) and expected > 20


def test_labels_that_ignore_a_turn_are_pointed_out(site, tmp_path, capsys):
    image = {"id": 1, "file_name": str(site / "photos/val/turned.jpg")}
    for size, is_said in (({"width": 60, "height": 90}, False), ({"width": 90, "height": 60}, True)):
        (tmp_path / "labels.json").write_text(json.dumps({"images": [image | size]}))
        acclimate.predict(site, tmp_path / "labels.json", out=tmp_path / "out.json", format="coco-results")
        assert ("EXIF turn" in capsys.readouterr().err) == is_said


@pytest.mark.parametrize("format", ["yolo", "voc"])
def test_renamed_copies_are_scored_as_their_originals(site, tmp_path, format):
    acclimate.predict(site, site / "photos", out=tmp_path / "out", format=format)
    corrected = shutil.copytree(tmp_path / "out", tmp_path / "corrected")
    acclimate.predict(site, corrected, out=tmp_path / "of-copies.csv")
    for found in ("out", "corrected", "of-copies.csv"):
        scores = acclimate.evaluate(corrected, predictions=tmp_path / found, threshold=0.3)
        assert scores.recall > 90


def test_a_deep_image_is_saved_as_it_was_seen_in_a_folder_beside_it(site, tmp_path):
    Image.fromarray(np.arange(60 * 90, dtype=np.uint16).reshape(60, 90)).save(tmp_path / "deep.tif")
    acclimate.predict(site, tmp_path / "deep.tif", out=tmp_path / "out", format="yolo", draw=tmp_path / "drawn")
    with Image.open(tmp_path / "out/images/deep.png") as saved:
        assert np.array_equal(saved, decode(tmp_path / "deep.tif"))


def test_tables_of_several_runs_can_be_joined(site, tmp_path):
    tables = [acclimate.predict(site, site / "photos" / name, out=tmp_path / f"{name}.csv") for name in NAMES[:2]]
    (tmp_path / "joined.csv").write_bytes(b"".join(table.output.path.read_bytes() for table in tables))
    joined = read_labelled(tmp_path / "joined.csv", print)
    assert np.diff(joined.offsets).tolist() == [len(table.boxes) for table in tables]


def test_output_names_are_distinct_and_stay_in_their_folder():
    names = ["../x/a.jpg", "/x/A.png", "x/a_jpg.png", "x/a.jpg", "C:/.b\n.png", "x/" + 250 * "é" + ".png"]
    assert output_stems(names) == ["x/a_jpg_2", "x/A_png", "x/a_jpg", "x/a_jpg_3", "C_/_b_", "x/" + 100 * "é"]
    assert output_stems(["set/a/b.png", "set/a_b.jpg"], flat=True) == ["a_b_png", "a_b_jpg"]


def test_a_bad_image_is_named_and_loses_nothing(site, tmp_path, capsys):
    photos = shutil.copytree(site / "photos", tmp_path / "photos")
    (photos / "a.jpg").write_bytes((photos / "a.jpg").read_bytes()[:900])
    out, drawn = tmp_path / "out.json", tmp_path / "drawn"
    assert run(["predict", str(site), str(photos), "--out", str(out), "--draw", str(drawn)]) == 0
    said = capsys.readouterr()
    assert f"Skipped 1 unreadable image: {photos / 'a.jpg'}" in said.out and "truncated" in said.err
    assert [image["id"] for image in json.loads(out.read_text())["images"]] == [1, 3, 4, 5]
    assert len(list(drawn.rglob("*.jpg"))) == 4
    assert np.abs(np.asarray(decode(drawn / "a_png.jpg"), float) - decode(photos / "a.png")).mean() > 10
    before = content(out)
    assert run(["predict", str(site), str(photos / "a.jpg"), "--out", str(out)]) == 2
    assert content(out) == before


@pytest.mark.parametrize("format", OUTS)
def test_only_a_finished_run_replaces_earlier_output(site, tmp_path, monkeypatch, format):
    options = {"out": tmp_path / OUTS[format], "format": format, "draw": tmp_path / "drawn"}
    acclimate.predict(site, site / "photos", threshold=1, **options)
    before, outcomes = content(tmp_path), Model.outcomes

    def interrupted(*arguments):
        yield next(outcomes(*arguments))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Model, "outcomes", interrupted)
        acclimate.predict(site, site / "photos", **options)
    assert content(tmp_path) == before
    acclimate.predict(site, site / "photos/a.png", **options)
    assert content(options["out"]) != {file: before.get(file) for file in content(options["out"])}
    assert not list(options["out"].rglob("*turned*"))


@pytest.mark.parametrize("format", ["coco", "coco-results", "csv"])
def test_a_file_that_was_corrected_is_kept(site, tmp_path, monkeypatch, format):
    out, outcomes = tmp_path / OUTS[format], Model.outcomes
    predict = partial(acclimate.predict, site, site / "photos/a.png", out=out, format=format)
    predict()
    written = out.read_bytes()
    corrected = b"1.".join(written.rsplit(b"0.", 1))

    def corrected_meanwhile(*arguments):
        out.write_bytes(corrected)
        return outcomes(*arguments)

    for stand_in in (corrected_meanwhile, None):  # The second time, it is refused before any predicting.
        with monkeypatch.context() as patch, pytest.raises(acclimate.InputError, match="has changed since"):
            patch.setattr(Model, "outcomes", stand_in)
            predict()
        assert out.read_bytes() == corrected != written

    out.unlink()
    predict(threshold=1)
    (tmp_path / f".{out.name}.acclimate").unlink()  # As after a move, or from an earlier release.
    predict()
    assert out.read_bytes() == written


@pytest.mark.parametrize(
    ("out", "format", "message"),
    [
        ("new.csv", "coco", "Name it new.json"),
        ("new.JSON", "csv", "Name it new.csv"),
        ("new.xlsx", "csv", "Name it new.csv"),
        ("new.zip", "yolo", "a yolo folder. Name it new."),
        ("new.txt", None, "--format yolo"),
        ("new.jpg", None, "add --draw"),
        (".", "csv", "is a folder"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(site, tmp_path, capsys, out, format, message):
    tokens = ["predict", str(site), str(site / "photos"), "--out", str(tmp_path / out)]
    assert run(tokens + ["--format", format] * bool(format)) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_nothing_of_the_users_is_replaced(site, tmp_path):
    photos, ours = shutil.copytree(site / "photos", tmp_path / "photos"), tmp_path / "ours"
    acclimate.predict(site, photos, out=ours, format="yolo")
    with pytest.raises(acclimate.InputError, match="holds the images"):
        acclimate.predict(site, ours / "images", out=ours, format="yolo")
    (ours / "labels/a_png.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    (tmp_path / "labels.csv").write_text("file,class\na.png,owl\n")
    listed, nested = tmp_path / "listed.json", tmp_path / "nested.json"
    acclimate.predict(site, photos, out=listed)
    labels = json.loads(listed.read_text())
    nested.write_text(json.dumps(labels | {"images": labels["images"][3:], "annotations": []}))
    before = content(tmp_path)
    for images, options, reason in (
        (photos, {"out": ours, "format": "yolo"}, "has changed"),
        (site / "photos", {"out": photos, "format": "voc"}, "files of its own"),
        (photos, {"out": photos / "new", "format": "yolo"}, "would join"),
        (photos, {"out": tmp_path / "labels.csv"}, "did not write it"),
        (photos / "a.jpg", {"out": tmp_path / "new.json", "draw": photos}, "would join"),
        (photos / "a.jpg", {"out": tmp_path / "new.json", "draw": site / "photos"}, "did not write it"),
        (listed, {"out": listed}, "is being read"),
        (listed, {"out": tmp_path / "new.json", "draw": photos / "drawn"}, "would join"),
        (listed, {"out": photos / "val/new", "format": "voc"}, "would join"),
        (nested, {"out": tmp_path / "new.json", "draw": photos}, "would join"),
        (photos, {"out": tmp_path / "new.json", "tile": 5}, "at least 32"),
    ):
        with pytest.raises(acclimate.InputError, match=reason):
            acclimate.predict(site, images, **options)
    assert content(tmp_path) == before
