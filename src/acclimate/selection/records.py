"""What selection found. It is stored in a run's plan and in its summary."""

from typing import Literal

from pydantic import BaseModel

Finding = Literal["shifted", "same", "copies", "unrelated", "unknown"]
Basis = Literal["agreement", "consensus", "source_val", "target_val", "nothing"]


class Survey(BaseModel):
    """What the source-only model makes of `images` of the target.

    `resemblance` is its rate of sure answers there, over that on the source. Without `adapts`, the target goes unused.
    `faint_classes` were so seldom found that they got a lower threshold.
    """

    finding: Finding
    images: int
    resemblance: float | None = None
    adapts: bool = True
    faint_classes: list[str] = []


class Check(BaseModel):
    """A candidate from that step of adaptation. Step 0 is the source-only model. Scores are in percent.

    `kept` and `consensus` are its label-free scores. `per_image` counts its answers above the threshold on the target.
    A `fault` rules it out. A `doubt` would have, but other labels that it was taught may account for that.
    """

    step: int
    source_val: float
    target_val: float | None = None
    per_image: float | None = None
    kept: float | None = None
    consensus: float | None = None
    fault: str | None = None
    doubt: str | None = None


class Choice(BaseModel):
    """The candidate from `step` is delivered. `stopped` says that faults ended adaptation at the last check."""

    step: int
    basis: Basis
    checks: list[Check] = []
    stopped: bool = False
    target_val_images: int = 0
