"""`predict --worth-labelling`: the ranking, near-duplicates, and that it changes nothing else."""

import shutil

import numpy as np
import pytest
import tiny
from PIL import Image

import acclimate
from acclimate.cli import run
from acclimate.config import ClassifierSpec
from acclimate.deploy.model import Model
from acclimate.deploy.results import Detections
from acclimate.deploy.shortlist import shortlist, uncertainty_of
from acclimate.models.store import StoredModel, save_model


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A detector, and four images that follow an unreadable one."""
    folder, random = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    save_model(StoredModel(tiny.detector(), tiny.model_info()), folder / "model.safetensors")
    (folder / "photos").mkdir()
    (folder / "photos/0.png").write_text("no image")
    for name in "abcd":
        Image.fromarray(tiny.scene((60, 90), 3, random)[0]).save(folder / f"photos/{name}.png")
    return folder


@pytest.mark.parametrize(("scores", "bits"), [([], 0), ([1, 0], 0), ([0.5, 0.5], 2), ([0.89, 0.11], 1)])
def test_uncertainty_is_the_entropy_of_the_scores(scores, bits):
    rows = len(scores)
    found = Detections(np.zeros((rows, 4)), np.array(scores, float), np.zeros(rows, int), ("a",) * rows, None, (9, 9))
    assert uncertainty_of(found) == pytest.approx(bits, abs=1e-3)


@pytest.mark.parametrize("tile", [0, 60])
def test_the_list_and_the_threshold_leave_each_other_alone(site, tmp_path, monkeypatch, tile):
    photos = sorted(site.glob("photos/[a-d].png"))
    results = acclimate.load(site).predict(photos, 0, tile)
    expected = sorted(((found.path, uncertainty_of(found)) for found in results), key=lambda pair: -pair[1])[:3]
    seen, detect = [], Model._detect
    monkeypatch.setattr(Model, "_detect", lambda model, batch: seen.extend(batch) or detect(model, batch))

    options = {"threshold": float(np.median(results[0].scores)), "tile": tile}
    plain = acclimate.predict(site, site / "photos", out=tmp_path / "plain.csv", **options)
    one_pass = len(seen)
    listing = acclimate.predict(site, site / "photos", out=tmp_path / "listing.csv", worth_labelling=3, **options)
    assert [(image.path, image.uncertainty) for image in listing.worth_labelling] == expected
    assert 0 < len(plain.boxes) < sum(map(len, results)) and not plain.worth_labelling
    assert (tmp_path / "listing.csv").read_bytes() == (tmp_path / "plain.csv").read_bytes()
    assert len(seen) == 2 * one_pass


def test_a_classifier_lists_its_closest_calls(site, tmp_path):
    info = tiny.model_info(ClassifierSpec(backbone="test_resnet"))
    save_model(StoredModel(info.build(0), info), tmp_path / "model.safetensors")
    listed = acclimate.predict(tmp_path, site / "photos", out=tmp_path / "out.csv", worth_labelling=4).worth_labelling
    results = acclimate.load(tmp_path).predict([image.path for image in listed])
    leads = [np.diff(sorted(found.probabilities.values()))[-1] for found in results]
    assert len(set(leads)) == 4 and leads == sorted(leads)
    assert [image.uncertainty for image in listed] == pytest.approx([1 - lead for lead in leads])


@pytest.mark.parametrize("brightness", [1, 0.1])
def test_copies_and_next_frames_come_last(tmp_path, brightness):
    random = np.random.default_rng(0)
    first, other = ((tiny.scene((200, 300), 3, random)[0] * brightness).astype(np.uint8) for _ in range(2))
    paths = [tmp_path / f"{name}.png" for name in ("first", "copy", "next", "gone", "other")]
    for index, pixels in {0: first, 1: first, 2: np.roll(first, 1, axis=1), 4: other}.items():
        Image.fromarray(pixels).save(paths[index])
    for length in (2, 3, 9):
        listed = [(image.path.stem, image.resembles) for image in shortlist(paths, [5, 5, 4, 3, 2], length)]
        assert listed == [("first", None), ("other", None), ("copy", paths[0]), ("next", paths[0])][:length]


def test_standard_output_has_only_the_paths_of_readable_images(site, tmp_path, capsys):
    photos = shutil.copytree(site / "photos", tmp_path / "photos")
    shutil.copy(photos / "a.png", photos / "e.png")
    command = ["predict", str(site), str(photos), "--out", str(tmp_path / "out.json"), "--worth-labelling"]
    for number in ("0", "-1"):
        assert run([*command, number]) == 2 and "1 or more" in capsys.readouterr().err
    assert not (tmp_path / "out.json").exists()
    assert run([*command, str(10**12)]) == 0
    printed = capsys.readouterr()
    assert sorted(printed.out.splitlines()) == [str(photos / f"{name}.png") for name in "abcde"]
    assert all(text in printed.err for text in ("Wrote", "Skipped 1 unreadable image", "1 near-duplicate"))
