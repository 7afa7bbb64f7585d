"""What a run trains on: the labels that its method may see, bare target images, and translated copies."""

import math
from functools import partial

from acclimate.config import Config
from acclimate.data.records import Category, ImageSet, pooled
from acclimate.data.run_data import RunData
from acclimate.data.writers.base import require_outside
from acclimate.errors import InputError, Interrupted
from acclimate.job.folder import RunFolder
from acclimate.job.networks import in_model_classes
from acclimate.job.settings import Settings
from acclimate.training.feed import Feed
from acclimate.training.world import World
from acclimate.translation.folders import translated_copies
from acclimate.translation.run import OtherTranslation, translate_sets

TRANSLATING_SHARE = 0.25
# Of the labelled images in adaptation. Among a large source, a few would otherwise hardly be seen.
_TARGET_TRAIN_SHARE = 0.25


def build_feed(config: Config, data: RunData, classes: tuple[Category, ...]) -> Feed:
    labelled = in_model_classes(data.source, classes)
    if config.labels != "source":
        assert data.target_labels is not None
        of_target = in_model_classes(data.target_labels, classes, "--target-labels")
        labelled = of_target if config.labels == "target" else pooled(labelled, of_target)
    translated = {}
    for domain in config.translated_domains:
        originals = labelled.images if domain == "source" else data.target
        assert originals is not None
        translated[domain] = translated_copies(originals, getattr(config.translation, domain))
    adapting = labelled
    if data.target_train is not None and config.target_train is not None:
        few = in_model_classes(data.target_train, classes, "--target-train")
        repeats = math.ceil(_TARGET_TRAIN_SHARE / (1 - _TARGET_TRAIN_SHARE) * len(labelled) / len(few))
        adapting = pooled(labelled, few.take([*range(len(few))] * repeats))
    outside = (
        in_model_classes(data.pseudo_labels, classes) if config.uses_outside_labels and data.pseudo_labels else None
    )
    return Feed({"burn_in": labelled, "adapt": adapting}, outside or data.target, translated)


def source_to_translate(config: Config, data: RunData) -> ImageSet:
    """With the images that this seed holds out, since another seed trains on them."""
    held_out = None if config.source_val else data.source_val
    images = (data.source if held_out is None else pooled(data.source, held_out)).images
    return images.take(sorted(range(len(images)), key=images.paths.__getitem__))


def translate_if_needed(settings: Settings, data: RunData, folder: RunFolder, world: World, overwrite: bool) -> None:
    """Into the run folder, whose config then names the copies as if they had been given."""
    config = settings.config
    missing = [domain for domain in config.translated_domains if getattr(config.translation, domain) is None]
    if not missing:
        return
    if world.size > 1 or data.target is None:
        raise InputError(
            "A run translates images only on one device, and with a --target. Run `acclimate translate` first, and "
            "pass its folders with --set translation.source=... translation.target=..."
        )
    for option, images in (("--source", config.source), ("--target", config.target)):
        if images:
            require_outside("--out", folder.path, images, option)
    translate = partial(
        translate_sets,
        source_to_translate(config, data),
        data.target,
        folder.translation,
        steps=config.translation.steps,
        seconds=None if config.minutes is None else TRANSLATING_SHARE * 60 * config.minutes,
        seed=config.seed,
        device=world.device,
        fid_network=config.translation.fid_network,
    )
    try:
        summary = translate()
    except OtherTranslation:  # The same one is worth keeping, even when the run is replaced.
        if not overwrite:
            raise
        summary = translate(overwrite=True)
    except Interrupted:
        raise Interrupted("Stopped and saved while translating. Go on by repeating the whole command.") from None
    world.notify(summary.text())
    for domain in missing:
        settings.overrule(f"translation.{domain}", str(getattr(summary, domain)), "translated by this run")
