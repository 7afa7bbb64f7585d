import pytest
import torch
from importing import seeded


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    return seeded.write_images(tmp_path_factory.mktemp("images"))


@pytest.fixture
def saved(tmp_path):
    """Saves its argument as PyTorch does, and gives the path."""

    def save(contents, name="checkpoint.pth", **options):
        torch.save(contents, tmp_path / name, **options)
        return tmp_path / name

    return save
