import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import torch
from families import detr, rcnn, yolo
from PIL import Image

import acclimate
from acclimate.commands.diagnose import diagnose
from acclimate.data.batch import Images
from acclimate.data.reading import read_images
from acclimate.deploy import diagnosis
from acclimate.errors import InputError
from acclimate.models.store import StoredModel, save_model


def saved(family, folder):
    case = next(iter(family.CASES.values()))
    info = tiny.model_info(case.spec)
    detector = info.build(0)
    with torch.no_grad():
        case.spread(detector, torch.Generator().manual_seed(0))
    save_model(StoredModel(detector=detector, info=info), folder / "model.safetensors")
    return folder / "model.safetensors"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(rcnn, tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("family", [rcnn, yolo, detr])
def test_every_family_puts_a_set_at_no_distance_from_itself_and_far_from_a_shifted_one(family, scenes, tmp_path):
    model = acclimate.load(saved(family, tmp_path), device="cpu")
    source, target = (read_images(scenes / name, print).take(range(3)) for name in ("source", "target"))
    same, shifted = (diagnosis.measure_levels(model, source, other) for other in (source, target))
    for level in ("image", "instance"):
        assert 1000 * same[level].frechet_distance < shifted[level].frechet_distance
    assert shifted["image"].vectors == (3, 3)
    assert min(shifted["instance"].vectors) > 3


def test_the_image_vector_leaves_out_the_padding():
    coarsest = torch.tensor([[1.0, 4], [100, 100]])[None, None]
    detector = SimpleNamespace(features=id, maps=lambda _: [None, coarsest], region_features=id)
    images = Images.stack([np.zeros((32, 48, 3), np.uint8)], (64, 64))
    assert diagnosis.level_vectors(detector, images)["image"][0].tolist() == [[[(1 + 4 / 2) / 1.5]]]


def test_all_vectors_count_but_an_even_sample_of_fixed_size_is_kept():
    cloud = diagnosis._Cloud()
    for vectors in torch.arange(18_000.0).view(6, 3, 1000, 1):
        cloud.add(vectors, (torch.arange(1000) < 500).expand(3, -1))
    assert [(half.count, half.mean.item()) for half in cloud.halves] == [(4500, 8249.5), (4500, 9249.5)]
    assert len(cloud.sample.unique()) == 1500
    assert (cloud.sample % 1000 < 500).all()
    assert cloud.sample.mean() == pytest.approx(8750, abs=400)


def test_the_files_hold_the_figures_whatever_a_folder_is_called(model, scenes, tmp_path):
    target = shutil.copytree(scenes / "test", tmp_path / r"$\oops^$ 果園")
    result = diagnose(model, source=scenes / "val.json", target=target, out=tmp_path / "out", json=True)
    assert result == json.loads((tmp_path / "out" / "features.json").read_text())
    assert (result["target"], result["image"]["vectors"]) == (str(target), [5, 3])
    assert "too few for 32 dimensions" in result["image"]["note"]
    assert result["instance"]["note"] is None
    pixels = np.asarray(Image.open(tmp_path / "out" / "features.png").convert("RGB"), int)[:550]
    for panel in np.array_split(pixels[..., 0] - pixels[..., 2], 2, axis=1):
        assert panel.min() < -80 and panel.max() > 80  # Blue and orange points.

    one = next(target.iterdir())
    again = diagnose(model, source=one, target=target, out=tmp_path / "out")
    assert again.levels["image"].frechet_distance is None
    assert "the source gave 1 vector" in again.text()


@pytest.mark.parametrize("name", ["features.png", "features.json"])
def test_a_file_of_the_user_is_never_replaced(model, scenes, tmp_path, name):
    (tmp_path / name).write_text("mine")
    for out in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=name):
            diagnose(model, source=scenes / "val", target=scenes / "test", out=out)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_plot_may_not_join_the_images(model, scenes):
    with pytest.raises(InputError, match="lies in --target"):
        diagnose(model, source=scenes / "val", target=scenes / "test", out=scenes / "test")
