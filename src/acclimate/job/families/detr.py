"""Setting up a detector of the DETR family."""

from typing import Any

from acclimate.config import Config
from acclimate.config.detr import DetrSpec
from acclimate.config.presets import model_preset
from acclimate.data.records import Category
from acclimate.errors import InputError
from acclimate.job.facts import BoxFacts
from acclimate.job.settings import Settings
from acclimate.models.backbones.pretrained import pixel_statistics
from acclimate.models.detr import repository
from acclimate.models.detr.description import backbone_name, config_of, described, is_timm_resnet
from acclimate.models.detr.kinds import KINDS
from acclimate.models.detr.model import Detr
from acclimate.models.info import Architecture, ModelInfo, Origin, Preprocessing
from acclimate.models.store import StoredModel

_ROOM_PER_OBJECT = 2


def prepare(settings: Settings, device_type: str) -> None:
    """What the user gives in `detector.network` is laid over the repository's config, or the preset's."""
    spec = _spec(settings.config)
    if spec.dropout and device_type == "cpu":
        settings.settle("detector.dropout", 0, "its random numbers are slow on a CPU")
    if spec.repository is None:
        base = model_preset(settings.config.model).settings.get("detector.network", {})
    else:
        base = repository.network_of(spec.repository)
    network = _with_backbone(base | spec.network, spec.backbone)
    settings.replace_preset("detector.network", described(network))
    if is_timm_resnet(backbone_name(network)):
        settings.add_preset({"detector.backbone": backbone_name(network)})

    if spec.repository is not None and settings.config.weights == "repository":
        mean, deviation = repository.pixel_statistics(spec.repository, network.model_type)
    elif spec.backbone is not None:
        mean, deviation = pixel_statistics(spec.backbone)
    else:
        return
    settings.add_preset({"detector.pixel_mean": mean, "detector.pixel_std": deviation})


def _with_backbone(description: dict[str, Any], backbone: str | None) -> Any:
    network = config_of(description, "detector.network")
    if backbone is None or backbone.split(".")[0] == backbone_name(network).split(".")[0]:
        return network
    if not (is_timm_resnet(backbone) and is_timm_resnet(backbone_name(network))):
        raise InputError(
            f"detector.backbone: '{backbone}' cannot replace {backbone_name(network)}. Only one of timm's ResNets, "
            "such as resnet34.tv_in1k, can replace another."
        )
    network.backbone_config.backbone = backbone.split(".")[0]
    return network


def published(config: Config) -> StoredModel:
    spec = _spec(config)
    assert spec.repository is not None
    names = repository.class_names(spec.repository)
    info = ModelInfo(
        architecture=Architecture(name=config.model, spec=spec),
        classes=tuple(Category(id=index, name=name) for index, name in enumerate(names)),
        preprocessing=Preprocessing(image_size=config.image_size, max_side=config.max_side),
        origin=Origin(method="source-only", stage="imported", step=0),
    )
    weights = repository.weights_of(spec.repository, spec, len(names))
    return StoredModel(Detr(spec, len(names), published_weights=weights).eval(), info)


def derive(settings: Settings, boxes: BoxFacts, new_detector: bool) -> None:
    spec, room, reason = (
        _spec(settings.config),
        _ROOM_PER_OBJECT * boxes.crowd,
        f"an image has up to {boxes.crowd} objects",
    )
    if room > spec.max_detections:
        settings.settle("detector.max_detections", room, reason)
    own = spec.network["num_queries"]
    if room > (spec.queries or own) and (new_detector or not KINDS[spec.network["model_type"]].learns_queries):
        settings.settle("detector.queries", room, reason)
    if boxes.crowd > (queries := _spec(settings.config).queries or own):
        settings.warnings.append(
            f"{reason}, but this model can find only {queries}, one for each query. Pass --tile, or use another model."
        )


def _spec(config: Config) -> DetrSpec:
    assert isinstance(config.detector, DetrSpec)
    return config.detector
