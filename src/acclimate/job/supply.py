"""What a run trains on: the labels that its method may see, bare target images, and translated copies."""

from acclimate.config import Config
from acclimate.data.records import Category, pooled
from acclimate.data.run_data import RunData
from acclimate.errors import InputError
from acclimate.job.folder import RunFolder
from acclimate.job.settings import Settings
from acclimate.job.start import in_model_classes
from acclimate.training.feed import Feed
from acclimate.training.world import World
from acclimate.translation.folders import translated_copies
from acclimate.translation.run import translate_sets

TRANSLATING_SHARE = 0.25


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
    return Feed(labelled, data.target, config, translated)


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
    summary = translate_sets(
        data.source.images,
        data.target,
        folder.translation,
        steps=config.translation.steps,
        seconds=None if config.minutes is None else TRANSLATING_SHARE * 60 * config.minutes,
        seed=config.seed,
        device=world.device,
        overwrite=overwrite,
        fid_network=config.translation.fid_network,
    )
    world.notify(summary.text())
    for domain in missing:
        settings.overrule(f"translation.{domain}", str(getattr(summary, domain)), "translated by this run")
