"""The public COCO weights that the ALDI paper starts from: Mask R-CNNs of Detectron2's model zoo."""

from dataclasses import replace

from acclimate.errors import InputError
from acclimate.importing.checkpoint import import_checkpoint
from acclimate.importing.classes import COCO_CLASSES
from acclimate.importing.download import DownloadFailed, PublicFile, fetch
from acclimate.models.store import StoredModel
from acclimate.terminal import silence

_ZOO = "https://dl.fbaipublicfiles.com/detectron2"
# The zoo publishes only the start of each file's MD5, in its name. docs/importing.md has the source of the SHA-256.
COCO_FILES = {
    "rcnn-r50": PublicFile(
        f"{_ZOO}/COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x/137849600/model_final_f10217.pkl",
        "sha256",
        "9a737e290372f1f70994ebcbd89d8004dbb3ae30a605fd915a190fa4a782dd66",
    ),
    "vitdet-b": PublicFile(f"{_ZOO}/ViTDet/COCO/mask_rcnn_vitdet_b/f325346929/model_final_61ccd1.pkl", "md5", "61ccd1"),
    "vitdet-l": PublicFile(f"{_ZOO}/ViTDet/COCO/mask_rcnn_vitdet_l/f325599698/model_final_6146ed.pkl", "md5", "6146ed"),
}


def coco_model(preset_name: str) -> StoredModel:
    file = COCO_FILES[preset_name]
    try:
        path = fetch(file)
    except DownloadFailed as error:
        raise InputError(
            f"Could not get the COCO weights of {preset_name}: {error}\n"
            f"Download {file.url} elsewhere, and pass it with --weights FILE or copy it to {file.path} "
            "(TORCH_HOME moves that folder). Or start from ImageNet with --weights imagenet."
        ) from error
    model = import_checkpoint(path, [category.name for category in COCO_CLASSES], notify=silence)
    return replace(model, info=model.info.model_copy(update={"classes": tuple(COCO_CLASSES)}))
