"""Joins a stage's method to the data that it trains on."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from acclimate.config import Config, StageName
from acclimate.data.batch import Batch
from acclimate.data.loader import ImageStore, Stream
from acclimate.data.records import ImageSet, LabelledSet
from acclimate.models.protocol import Detector
from acclimate.objectives.method import Method, parts_of
from acclimate.training.trainer import Trainer
from acclimate.training.world import World


def build_trainer(student: Detector, config: Config, stage: StageName, world: World) -> Trainer:
    method = Method(student.to(world.device), config.stage(stage).ema_rate, parts_of(config, stage))
    return Trainer(method, config, stage, world)


class Feed:
    """All the data that training can see: source labels, and bare target images."""

    def __init__(self, source: LabelledSet, target: ImageSet | None, config: Config) -> None:
        self._labels = source
        sets = {"source": source.images} | ({} if target is None else {"target": target})
        budget = config.cache_gb * 1e9 / len(sets)
        self._stores = {name: ImageStore(of, config.image_size, config.max_side, budget) for name, of in sets.items()}

    @contextmanager
    def batches(self, trainer: Trainer) -> Iterator[Iterator[tuple[Batch, ...]]]:
        """For each step from the trainer's next, this process's share of each of its streams."""
        config = trainer.config
        with ExitStack() as loaders:
            streams = []
            for objective, size in trainer.method.parts:
                labels = self._labels if objective.domain == "source" else None
                name = f"{trainer.stage} {objective.domain}"
                stream = Stream(name, self._stores[objective.domain], labels, size, config.augment, config.seed)
                batches = stream.batches(trainer.steps_done, trainer.world.share(size), config.workers)
                streams.append(loaders.enter_context(closing(batches)))
            yield zip(*streams, strict=True)
