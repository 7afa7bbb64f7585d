"""The paper's benchmarks: the published settings, and miniature copies of the data."""

import shutil
from dataclasses import replace

import pytest
import torch
import yaml
from data.layouts import CITY_CLASSES, put_authors, put_official
from data.scenes import quiet, scene_of
from tiny_runs import TINY

import acclimate
from acclimate.config.flat import as_json, to_config
from acclimate.config.presets import model_preset, preset, preset_names
from acclimate.config.recipes import recipe_data, recipe_names, recipe_settings
from acclimate.data.loader import training_sizes
from acclimate.data.reading import read_labelled
from acclimate.data.run_data import read_run_data
from acclimate.errors import InputError
from acclimate.job import rules, schedule
from acclimate.job.settings import Settings
from acclimate.job.start import Start

RECIPES = FOGGY, SIM, CFC = "cityscapes-foggy", "sim10k-cityscapes", "cfc-kenai-channel"

# Burn-in and adaptation steps of a ResNet-50 in thousands, for each of RECIPES.
FROM_COCO = {
    "source-only": [(10, 0), (3, 0), (12, 0)],
    "oracle": [(10, 0), (12, 0), (12, 0)],
    "oracle-pooled": [(10, 0), (12, 0), (12, 0)],
    "mean-teacher": [(2, 60), (3, 60), (12, 60)],
    "sada": [(0, 10), (0, 3), (0, 12)],
    "pt": [(2, 100)] * 3,
    "umt": [(0, 60)] * 3,
    "mic": [(0, 60), (0, 50), (0, 50)],
    "at": [(2, 60), (3, 60), (12, 60)],
    "aldi++": [(10, 15), (3, 15), (12, 15)],
}
FROM_IMAGENET = FROM_COCO | {
    "source-only": [(16, 0)] * 3,
    "oracle": [(20, 0)] * 3,
    "oracle-pooled": [(20, 0)] * 3,
    "mean-teacher": [(10, 60), (10, 60), (15, 60)],
    "pt": [(10, 100)] * 3,
    "at": [(10, 50), (10, 50), (15, 60)],
    "aldi++": [(16, 50), (16, 50), (16, 35)],
}
# Optimiser, rate, weight decay, warm-up, micro-batch, and where the EMA starts in each stage.
TRAINING = {
    "rcnn-r50": ("sgd", 0.06, 1e-4, 100, 2, 0, 0),
    "vitdet-b": ("adamw", 1e-4, 0.1, 100, 1, 0, 0),
    "vitdet-l": ("adamw", 1e-4, 0.1, 100, 1, 200, 200),
    "rcnn-convnext-l": ("adamw", 1e-4, 0.1, 100, 4, 250, 0),
    "yolov5m": ("sgd", 0.03, 1e-4, 2500, 12, 0, 0),
    "deformable-detr": ("adamw", 1e-4, 0.1, 100, 16, 1500, 0),
}


def config_of(recipe, model="rcnn-r50", method="aldi++", weights="auto"):
    presets = model_preset(model, weights).settings | preset("methods", method)
    return to_config(presets | recipe_settings(recipe, model, method, weights))


def thousands(config):
    return config.burn_in_steps / 1000, config.steps / 1000


@pytest.fixture(scope="module")
def official(tmp_path_factory):
    return put_official(tmp_path_factory.mktemp("official"))


@pytest.fixture(scope="module")
def authors(tmp_path_factory):
    return put_authors(tmp_path_factory.mktemp("authors"))


def test_these_tables_cover_every_recipe_and_method():
    recipes = [name for name in recipe_names() if ":" not in name]  # The others are for classifiers.
    methods = [name for name in preset_names("methods") if "uda.loss" not in preset("methods", name)]
    assert (recipes, methods) == (sorted(RECIPES), sorted(FROM_COCO))


@pytest.mark.parametrize(("weights", "table"), [("auto", FROM_COCO), ("coco", FROM_COCO), ("imagenet", FROM_IMAGENET)])
def test_lengths_of_the_resnet(weights, table):
    assert {m: [thousands(config_of(r, method=m, weights=weights)) for r in RECIPES] for m in table} == table


@pytest.mark.parametrize(
    ("model", "lengths", "oracles"),
    [
        ("vitdet-b", [(8, 15), (3, 15), (12, 15)], [8, 12, 12]),
        ("vitdet-l", [(8, 15), (3, 15), (12, 15)], [8, 12, 12]),
        ("rcnn-convnext-l", [(10, 15)] * 3, [10] * 3),
        ("yolov5m", [(50, 50)] * 3, [50] * 3),
        ("deformable-detr", [(10, 15)] * 3, [20] * 3),
    ],
)
def test_lengths_of_the_other_models(model, lengths, oracles):
    assert [thousands(config_of(recipe, model)) for recipe in RECIPES] == lengths
    assert [thousands(config_of(recipe, model, "oracle")) for recipe in RECIPES] == [(n, 0) for n in oracles]


@pytest.mark.parametrize("model", TRAINING)
@pytest.mark.parametrize("recipe", RECIPES)
def test_every_method_trains_as_its_model_does(recipe, model):
    is_detr, is_rcnn = model == "deformable-detr", model not in ("deformable-detr", "yolov5m")
    for method in (method for method in FROM_COCO if is_rcnn or method != "pt"):
        config = config_of(recipe, model, method)
        optimizer, burn_in, adapt = config.optimizer, config.burn_in, config.adapt
        assert TRAINING[model] == (
            *(optimizer.name, optimizer.learning_rate, optimizer.weight_decay, burn_in.warmup_steps),
            *(config.micro_batch_size, burn_in.ema_start, adapt.ema_start),
        )
        assert (config.batch_size, optimizer.backbone_factor, adapt.warmup_steps) == (48, 1, burn_in.warmup_steps)
        sizes = training_sizes(config.image_size, config.augment)
        assert (min(sizes), max(sizes), config.max_side, config.precision, config.augment.window_sides) == (
            (480, 800, 1333, "fp32", (384, 600)) if is_detr else (800, 1024, 2048, "fp16", None)
        )
        assert adapt.ema_rate == {"sada": 0, "mic": 0.9}.get(method, 0.9996)

        drops = {2000: 1600, 8000: 6400}
        if model == "yolov5m":
            assert (optimizer.schedule, burn_in.decay_steps, adapt.decay_steps) == ("cosine", 50_000, 50_000)
        elif config.burn_in_steps:
            assert (burn_in.decay_steps, adapt.decay_steps) == (drops.get(config.burn_in_steps), None)
            assert optimizer.schedule == ("step" if burn_in.decay_steps else "constant")


def test_rates_of_the_resnet_in_each_stage():
    def rates(recipe, method, weights):
        config = config_of(recipe, method=method, weights=weights)
        return [round(config.optimizer.learning_rate * s.rate_factor, 7) for s in (config.burn_in, config.adapt)]

    assert rates(FOGGY, "pt", "coco") == [0.06, 0.01]
    assert rates(FOGGY, "pt", "imagenet") == rates(SIM, "mic", "imagenet") == [0.01, 0.01]
    assert rates(SIM, "at", "imagenet") == [0.01, 0.06]
    assert rates(CFC, "mic", "imagenet") == [0.005, 0.005]
    assert [config_of(recipe, weights="imagenet").burn_in.ema_rate for recipe in RECIPES] == [0.9996, 0.9996, 0.9]


def test_the_burn_in_follows_its_kind():
    fixed = recipe_settings(FOGGY, "rcnn-r50", "mean-teacher", "auto")
    robust = recipe_settings(FOGGY, "rcnn-r50", "mean-teacher", "auto", {"burn_in_kind": "robust"})
    assert (fixed["burn_in_steps"], fixed.get("burn_in.ema_rate")) == (2000, None)
    assert (robust["burn_in_steps"], robust["burn_in.ema_rate"]) == (10_000, 0.9996)


def test_a_users_method_keeps_its_own_settings_and_gets_the_lengths_of_aldi():
    values = recipe_settings(SIM, "rcnn-r50", "mine.yaml", "auto", {"adapt.ema_rate": 0.5})
    assert "adapt.ema_rate" not in values and (values["burn_in_steps"], values["steps"]) == (3000, 15_000)


@pytest.mark.parametrize("model", TRAINING)
def test_no_rule_changes_a_recipe_whatever_the_data(official, model):
    """The boxes are tiny, flat and crowded, which sets off every rule."""
    source = read_labelled(official / "cfc/cfc_train.json", quiet)
    columns = {"boxes": source.boxes * [0.1, 0.01, 0.1, 0.01], "classes": source.classes, "ignored": source.ignored}
    source = replace(source, offsets=source.offsets * 900, **{k: v.repeat(900, 0) for k, v in columns.items()})
    settings, preset, cpu = (
        Settings({"source": "s", "target": "t", "model": model, "method": "aldi++"}),
        model_preset(model),
        torch.device("cpu"),
    )
    settings.add_preset(preset.settings)
    settings.add_recipe(recipe_settings(FOGGY, model, "aldi++", "auto"))
    before = as_json(settings.config)
    rules.derive_from_hardware(settings, cpu)
    rules.derive_from_source(settings, source, cpu, Start(None, preset.base_rate))
    schedule.derive_steps(settings, source, cpu)
    schedule.derive_schedule(settings)
    assert as_json(settings.config) == before and set(settings.reasons) <= {"workers"}


@pytest.mark.parametrize(
    ("recipe", "classes", "sizes"),
    [(FOGGY, CITY_CLASSES, (2, 6, 3, 6)), (SIM, ["car"], (2, 2, 1, 2)), (CFC, ["fish"], (2, 3, 3, 3))],
)
def test_both_layouts_give_the_same_data(official, authors, recipe, classes, sizes):
    options = config_of(recipe).model_dump(include={"class_map", "drop_empty_source", "source_val"})
    one, other = (
        read_run_data(**options | recipe_data(recipe, root), seed=0, notify=quiet) for root in (official, authors)
    )
    assert tuple(map(len, (one.source, one.target, one.target_test, one.target_labels))) == sizes
    assert (one.source_val is None) == (recipe == SIM) and one.target.names == other.target.names
    for role in ("source", "target_test", "target_labels", *(() if recipe == SIM else ("source_val",))):
        first, second = getattr(one, role), getattr(other, role)
        assert list(first.class_names()) == list(second.class_names()) == classes
        assert scene_of(first) == scene_of(second) and first.ignored.tolist() == second.ignored.tolist()
        assert first.images.paths[0].parent.name in (second.images.paths[0].parent.name, "JPEGImages")


def test_missing_data_is_named_and_only_the_oracles_labels_may_lack(official, tmp_path):
    root = shutil.copytree(official, tmp_path / "data")
    (root / "cfc/cfc_channel_train.json").unlink()
    assert set(recipe_data(CFC, root)) == {"source", "source_val", "target", "target_test"}
    shutil.rmtree(root / "cityscapes/gtFine/val")
    with pytest.raises(InputError) as error:
        recipe_data(SIM, root)
    assert str(error.value).splitlines()[1:] == [
        "  for target_test: cityscapes/annotations/cityscapes_val_instances_cars.json; or cityscapes/gtFine/val"
    ]
    with pytest.raises(InputError, match="no such folder"):
        recipe_data(SIM, root / "absent")
    with pytest.raises(InputError, match="Choose one of cfc-kenai-channel, "):
        recipe_data("_shared", root)


def test_a_miniature_run_in_which_the_users_settings_beat_the_recipe(official, tmp_path):
    small = {"model": "rcnn-small", "weights": "none", "device": "cpu", "precision": "fp32", "image_size": 64}
    small |= {"batch_size": 2, "burn_in_steps": 1, "steps": 1, "set": TINY}
    summary = acclimate.adapt(recipe=SIM, data_root=official, out=tmp_path, **small)
    config = yaml.safe_load((tmp_path / "config.yaml").read_text())
    assert (config["steps"], config["max_side"], config["class_map"]) == (1, 2048, {"car": "car", "*": None})
    assert [category.name for category in acclimate.load(tmp_path, device="cpu").classes] == ["car"]
    assert summary.scores["delivered"].target_test is not None
