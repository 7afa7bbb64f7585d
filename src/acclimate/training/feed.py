"""Joins a stage's method to the data that it trains on."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from acclimate.config import Augment, Config, StageName
from acclimate.data.batch import Batch, Pairs
from acclimate.data.image_store import ImageStore
from acclimate.data.loader import Stream
from acclimate.data.records import ImageSet, LabelledSet
from acclimate.objectives.base import Domain
from acclimate.training.trainer import Trainer


class Feed:
    """All the data that training can see: each stage's labelled images, the target, and by domain their translations.

    A `target` that has labels has those of another model.
    """

    def __init__(
        self,
        labelled: Mapping[StageName, LabelledSet],
        target: ImageSet | LabelledSet | None,
        translated: Mapping[str, ImageSet],
    ) -> None:
        self._labelled, self._target, self._translated = labelled, target, translated
        self._stores: dict[str, ImageStore] = {}

    @contextmanager
    def batches(self, trainer: Trainer) -> Iterator[Iterator[list[Batch | Pairs]]]:
        """For each step from the trainer's next, this process's share of the images of each of its objectives."""
        domains = [objective.domain for objective, _ in trainer.method.parts]
        sizes = {objective.domain: size for objective, size in trainer.method.parts}
        sizes |= dict.fromkeys(("source", "target"), sizes.pop("both")) if "both" in sizes else {}
        with ExitStack() as loaders:
            streams = {}
            for domain, size in sizes.items():
                stream = self.stream(domain, size, trainer.config, trainer.stage)
                batches = stream.batches(trainer.steps_done, trainer.world.share(size), trainer.config.workers)
                streams[domain] = loaders.enter_context(closing(batches))
            drawn = (dict(zip(streams, step, strict=True)) for step in zip(*streams.values(), strict=True))
            yield ([_share(step, domain) for domain in domains] for step in drawn)

    def stream(self, domain: Domain, size: int, config: Config, stage: StageName) -> Stream:
        is_source, source = domain == "source", config.stage(stage)
        view = source.source_view if is_source else config.distill.target_view
        shows_copies = not is_source or source.source_pair == "translated"
        data, copies = self._labelled[stage] if is_source else self._target, self._translated.get(domain)
        assert data is not None
        images, labels = (data.images, data) if isinstance(data, LabelledSet) else (data, None)
        return Stream(
            f"{stage} {domain}",
            self._store(domain, images, config, stage),
            labels,
            size,
            _covering(config.augment, config.scale.zoom) if is_source and stage == "adapt" else config.augment,
            config.seed,
            crop="crop" in view,
            translated=self._store(f"translated {domain}", copies, config, stage) if copies and shows_copies else None,
        )

    def _store(self, name: str, images: ImageSet, config: Config, stage: StageName) -> ImageStore:
        """Its cache lasts from stage to stage, unless the images or their size change."""
        store, (image_size, max_side) = self._stores.get(name), config.sizes_in(stage).values()
        if store is None or store.images is not images or store.image_size != image_size:
            budget = config.cache_gb * 1e9 / (1 + (self._target is not None) + len(self._translated))
            self._stores[name] = ImageStore(images, image_size, max_side, budget, config.crop_share or 1, config.tile)
        return self._stores[name]


def _covering(augment: Augment, zoom: float) -> Augment:
    """Views of the source in which its objects also come as small, or as large, as the target's."""
    if zoom >= 1:
        return augment.model_copy(update={"smallest_scale": augment.smallest_scale / zoom})
    return augment.model_copy(update={"smallest_window": augment.smallest_window * augment.smallest_scale * zoom})


def _share(drawn: Mapping[str, Any], domain: Domain) -> Batch | Pairs:
    return Pairs(drawn["source"], drawn["target"]) if domain == "both" else drawn[domain]
