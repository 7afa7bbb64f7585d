"""Small classification sets. Both classes have a `1.png`, as the folders of real ones do."""

from pathlib import Path

from data.scenes import put_image, quiet

from acclimate.data.run_data import read_run_data

PETS = {"cat/1.png": "cat", "cat/my cat.png": "cat", "sea lion/1.png": "sea lion", "sea lion/2.png": "sea lion"}


def put_pets(folder: Path, names=PETS) -> Path:
    for name in names:
        put_image(folder / name, (8, 6))
    return folder


def classes_of(data) -> dict:
    """Each image's class, by the last folder and the name of its file."""
    names = data.class_names()
    paths = (data.images.paths[owner] for owner in data.owners())
    return {"/".join(path.parts[-2:]): names[index] for path, index in zip(paths, data.classes, strict=True)}


def run(source, notify=quiet, **options):
    defaults = {"target": None, "source_val": None, "target_test": None, "class_map": None, "seed": 0}
    return read_run_data(source=source, notify=notify, **defaults | options)
