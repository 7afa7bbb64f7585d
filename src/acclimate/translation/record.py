"""What a translation folder says about itself: its plan, and in the end its summary."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import Field

from acclimate.config import Section
from acclimate.data.messages import count
from acclimate.data.probing import READING_THREADS
from acclimate.data.records import ImageSet
from acclimate.translation.settings import Networks, Options, Schedule

FORMAT_VERSION = 1
DOMAINS = ("source", "target")


def digests(images: ImageSet) -> list[str]:
    """Of each file's bytes, so that a set is known again after it has been moved."""

    def digest(path: Path) -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]

    with ThreadPoolExecutor(READING_THREADS) as pool:
        return list(pool.map(digest, images.paths))


class Plan(Section):
    """All that was settled before the first step. `copies` has, by domain, each copy's name and original's digest."""

    format_version: int = FORMAT_VERSION
    options: Options
    networks: Networks
    schedule: Schedule
    copies: dict[str, dict[str, str]]


class Score(Section):
    """FID between the source and the source-like copies, and between the target and the target-like ones."""

    step: int
    epoch: float
    source_like: float
    target_like: float

    @property
    def mean(self) -> float:
        return (self.source_like + self.target_like) / 2


class Outcome(Section):
    steps: int = 0
    chosen_step: int = 0
    chosen_epoch: float = 0
    fid_network: str | None = None
    untranslated_fid: float | None = None
    fid: tuple[Score, ...] = ()


class TranslationSummary(Outcome):
    """The content of translation.json, and where it lies."""

    plan: Plan
    folder: Path = Field(Path(), exclude=True)
    reused: bool = Field(False, exclude=True)

    @property
    def source(self) -> Path:
        """The target-like copies of the source's images."""
        return self.folder / "source"

    @property
    def target(self) -> Path:
        """The source-like copies of the target's images."""
        return self.folder / "target"

    def text(self) -> str:
        spec, schedule = self.plan.networks, self.plan.schedule
        sizes = [len(self.plan.copies[domain]) for domain in DOMAINS]
        lines = [
            f"{'Reused an earlier' if self.reused else 'Trained a'} CycleGAN of {count(self.steps, 'step')}: "
            f"crop {spec.crop}, width {spec.width}, {count(spec.blocks, 'block')}."
        ]
        if self.untranslated_fid is None:
            lines.append("No FID was measured, so the last epoch was kept.")
        else:
            used = " and ".join(f"{min(size, schedule.fid_images):,}" for size in sizes)
            lines += [
                f"FID by {self.fid_network}, on {used} images. It compares with no other network or number of images.",
                f"{'epoch':>12} {'source-like':>12} {'target-like':>12} {'mean':>9}",
                f"{'untranslated':>12} {'':25} {self.untranslated_fid:9.2f}",
            ]
            for score in self.fid:
                mark = "  chosen" if score.step == self.chosen_step else ""
                lines.append(
                    f"{score.epoch:12g} {score.source_like:12.2f} {score.target_like:12.2f} {score.mean:9.2f}{mark}"
                )
            if min(score.mean for score in self.fid) >= self.untranslated_fid:
                lines.append("No epoch came closer than the untranslated images. Look at the copies, or train longer.")
        lines.append(f"{count(sizes[0], 'target-like image')} in {self.source}")
        lines.append(f"{count(sizes[1], 'source-like image')} in {self.target}")
        return "\n".join(lines)
