import json
import shutil
import signal

import numpy as np
import pytest
import timm
import torch
from PIL import Image

from acclimate.commands.translate import translate
from acclimate.data.reading import read_images
from acclimate.errors import InputError, Interrupted
from acclimate.evaluation.features import frechet_distance
from acclimate.translation import cyclegan, fid, learning, planning
from acclimate.translation.folders import translated_copies
from acclimate.translation.run import translate_sets
from acclimate.translation.settings import Schedule

CPU = torch.device("cpu")
TINY = {"crop": 32, "width": 4, "blocks": 1, "steps": 12, "device": "cpu"}


@pytest.fixture(scope="module", autouse=True)
def small_parts():
    """A small seeded network stands in for any that would be downloaded, and the pools fill within a short run."""
    net = timm.create_model("test_resnet", num_classes=0, zero_init_last=False)
    generator = torch.Generator().manual_seed(0)
    for weight in (parameter for parameter in net.parameters() if parameter.ndim == 4):
        torch.nn.init.kaiming_normal_(weight, generator=generator)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fid.timm, "create_model", lambda *_, **__: net)
        patch.setattr(cyclegan, "_POOL_SIZE", 3)
        yield


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Reddish and bluish noise."""
    root, random = tmp_path_factory.mktemp("sets"), np.random.default_rng(0)
    for name, count, colour in (("source", 4, (150, 90, 60)), ("target", 3, (60, 90, 150))):
        (root / name).mkdir()
        for number in range(count):
            pixels = random.integers(60, size=(40 + number, 50, 3)) + colour
            Image.fromarray(pixels.astype(np.uint8)).save(root / name / f"{number}.jpg")
    return {"source": root / "source", "target": root / "target"}


@pytest.fixture(scope="module")
def done(sets, tmp_path_factory):
    return translate(**sets, out=tmp_path_factory.mktemp("done"), **TINY)


@pytest.fixture
def again(done, tmp_path):
    return shutil.copytree(done.folder, tmp_path / "again")


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.glob("*/*.png")}


def test_copies_keep_their_size_and_move_towards_the_other_colour(sets, tmp_path, monkeypatch):
    # These two terms hold a new generator at the identity for far longer than a test can train.
    monkeypatch.setattr(cyclegan, "_CYCLE_WEIGHT", 0)
    monkeypatch.setattr(cyclegan, "_IDENTITY_WEIGHT", 0)
    done = translate(**sets, out=tmp_path, **TINY | {"width": 8}, fid_network="none")
    for domain, folder, sign in (("source", done.source, 1), ("target", done.target, -1)):
        images = read_images(sets[domain], print).take([2, 0])
        for original, copy in zip(images.paths, translated_copies(images, folder).paths, strict=True):
            change = np.asarray(Image.open(copy), float) - np.asarray(Image.open(original))
            assert copy.stem == original.stem
            assert sign * (change[..., 2] - change[..., 0]).mean() > 3


def test_the_summary_names_the_network_of_its_fid(done):
    stored = json.loads((done.folder / "translation.json").read_text())
    assert [score["epoch"] for score in stored["fid"]] == [1, 2, 3]
    assert stored["fid_network"] == fid.CPU_NETWORK
    assert f"FID by {fid.CPU_NETWORK}, on 4 and 3 images" in done.text()


def test_the_copies_are_those_of_the_epoch_with_the_lowest_fid(sets, done, tmp_path, monkeypatch):
    scripted = iter([9, 5, 5, 1, 2, 3, 3])
    monkeypatch.setattr(learning, "frechet_distance", lambda *_: next(scripted))
    summary = translate(**sets, out=tmp_path, **TINY)
    assert (summary.chosen_epoch, summary.untranslated_fid) == (2, 9)
    network = fid.FeatureNetwork(fid.CPU_NETWORK, CPU)
    real, written = (network.of_originals(read_images(f, print)) for f in (sets["target"], summary.source))
    assert frechet_distance(real, written) == pytest.approx(done.fid[1].target_like, rel=1e-6)


def test_an_interrupted_training_goes_on_to_the_same_copies(sets, done, tmp_path, monkeypatch):
    taken = []

    def rate_at(step, steps, real=cyclegan.rate_at):
        taken.append(step)
        if step == 5:
            signal.raise_signal(signal.SIGINT)
        return real(step, steps)

    monkeypatch.setattr(cyclegan, "rate_at", rate_at)
    with pytest.raises(Interrupted, match="at step 6"):
        translate(**sets, out=tmp_path, **TINY)
    assert not (tmp_path / "translation.json").exists()
    assert translate(**sets, out=tmp_path, **TINY).fid == done.fid
    assert taken[::2] == list(range(12))
    assert contents(tmp_path) == contents(done.folder)


def test_a_finished_folder_is_reused_for_moved_images_and_mended_without_training(sets, done, again, monkeypatch):
    monkeypatch.delattr(cyclegan.CycleGan, "step")
    moved = sets | {"source": shutil.copytree(sets["source"], again.parent / "moved")}
    assert translate(**moved, out=again, **TINY).reused
    (again / "target" / "1.png").unlink()
    translate(**moved, out=again, **TINY)
    assert np.abs(np.asarray(Image.open(again / "target/1.png"), int) - Image.open(done.target / "1.png")).max() <= 1


def test_another_request_needs_overwrite_which_removes_only_our_files(sets, done, again):
    swapped = {"source": sets["target"], "target": sets["source"]}
    with pytest.raises(InputError, match="with another --seed"):
        translate(**sets, out=again, **TINY, seed=1)
    with pytest.raises(InputError, match="of other source images"):
        translate(**swapped, out=again, **TINY)
    with pytest.raises(InputError, match="are copies in"):
        translate(source=again / "source", target=sets["target"], out=again, **TINY, overwrite=True)
    assert contents(again) == contents(done.folder)
    (again / "notes.txt").write_text("mine")
    summary = translate(**swapped, out=again, **TINY | {"steps": 1}, fid_network="none", overwrite=True)
    assert sorted(file.name for file in summary.source.iterdir()) == ["0.png", "1.png", "2.png"]
    assert (again / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["source/0.png", "target", "translation.json"])
def test_a_file_of_the_user_is_never_replaced(sets, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=name):
        translate(**sets, out=tmp_path, **TINY, overwrite=True)
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [tmp_path / name]


def test_mistaken_options_are_named(sets, tmp_path):
    mistakes = {"--crop is 33": {"crop": 33}, "--steps and --epochs": {"epochs": 1}, "--minutes is 0": {"minutes": 0}}
    for message, change in (mistakes | {"lies in --target": {"out": sets["target"] / "copies"}}).items():
        with pytest.raises(InputError, match=message):
            translate(**sets, **{"out": tmp_path} | TINY | change)


def test_the_copies_of_the_other_domain_are_refused_despite_their_names(sets, done):
    with pytest.raises(InputError, match="made from other source images"):
        translated_copies(read_images(sets["target"], print), done.source)


def test_without_a_download_the_last_epoch_is_kept_unless_a_network_was_named(sets, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr(fid.timm, "create_model", offline)
    with pytest.raises(InputError, match="resnet34"):
        translate(**sets, out=tmp_path / "refused", **TINY, fid_network="resnet34")
    assert not any(tmp_path.iterdir())
    images = [read_images(path, print) for path in sets.values()]
    summary = translate_sets(*images, tmp_path, steps=2, seconds=600, seed=0, device=CPU, width=4)
    assert (summary.chosen_step, summary.fid) == (2, ())
    assert "No FID" in summary.text()


def test_a_time_limit_shortens_the_training_and_then_the_fid():
    costs = planning.Costs.__new__(planning.Costs)
    costs.sets, costs.device = (range(300), range(100)), CPU
    costs.step, costs.writing, costs._scoring = 0.1, 10, [0.02, 0.02]
    full = Schedule(steps=60_000, epoch_steps=300, check_every=12_000, fid_network="net", fid_images=128)
    plans = {seconds: costs.fit(full, seconds) for seconds in (300, 60, 14)}
    assert [plan.fid_network and plan.fid_images for plan in plans.values()] == [128, 32, None]
    for seconds, plan in plans.items():
        scoring = (len(plan.checks()) + 1) * costs.check(plan.fid_images) if plan.fid_network else 0
        assert 0.7 * seconds < 0.1 * plan.steps + 10 + scoring < seconds
    with pytest.raises(InputError, match="writing the translated images alone"):
        costs.fit(full, 9)
