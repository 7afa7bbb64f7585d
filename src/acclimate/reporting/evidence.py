"""All that a report shows besides the summary. The page carries it as JSON, so a part outlives the data behind it."""

import re
from pathlib import Path

from pydantic import BaseModel, ValidationError

# x1, y1, x2, y2 in thousandths of the picture's width and height, an index into the part's `classes`, and the score.
Mark = tuple[int, int, int, int, int, float]
Point = tuple[float, float]

_EMBEDDED = re.compile(rb'<script type="application/json" id="evidence">(.*?)</script>', re.DOTALL)


class Picture(BaseModel):
    """`jpeg` is in base64."""

    jpeg: str
    width: int
    height: int


class Example(BaseModel):
    name: str
    picture: Picture
    before: list[Mark] | None
    after: list[Mark]
    truth: list[Mark] | None


class Gallery(BaseModel):
    """`groups` has indices into `examples`, which were chosen among `searched` images of the set `role`.

    With a `tile`, each picture is the square of that side in the middle of its image.
    """

    role: str
    searched: int
    classes: list[str]
    threshold: float
    examples: list[Example]
    groups: dict[str, list[int]]
    most_boxes: int
    tile: int | None


class ViewPair(BaseModel):
    teacher: Picture
    student: Picture
    labels: list[Mark]


class Views(BaseModel):
    classes: list[str]
    threshold: float
    changes: list[str]
    pairs: list[ViewPair]


class ClassFigures(BaseModel):
    """By model: the score in percent, and a detector's precision at evenly spaced recalls from 0 to 1."""

    name: str
    examples: int
    scores: dict[str, float]
    precision: dict[str, list[float]] = {}


class Confusion(BaseModel):
    """`counts` has a row for each true class. `mistakes` are the commonest: true class, predicted class, images."""

    classes: list[str]
    counts: list[list[int]]
    totals: list[int]
    mistakes: list[tuple[str, str, int]]


class AtThreshold(BaseModel):
    """The delivered detector at its default threshold, in percent."""

    precision: float
    recall: float


class SetFigures(BaseModel):
    """The scores on one labelled set. `classes` may be only some of its `class_count`."""

    images: int
    class_count: int
    overall: ClassFigures
    classes: list[ClassFigures]
    confusion: Confusion | None = None
    at_threshold: AtThreshold | None = None


class FeaturePanel(BaseModel):
    model: str
    level: str
    explained: float
    source: list[Point]
    target: list[Point]


class Curves(BaseModel):
    """One plot over a stage. Each series has the mean around each of `steps`, or None where nothing was logged."""

    kind: str
    stage: str
    last_step: int
    steps: list[float]
    series: list[tuple[str, list[float | None]]]


class Evidence(BaseModel):
    """Of the model at `step` of `stage`. `derived` has settings, each with its value and the reason for it.

    `threshold` is a detector's default. `test_images_in_target` counts those that are also among the unlabelled ones.
    """

    stage: str
    step: int
    architecture: str | None = None
    threshold: float | None = None
    threshold_is_chosen: bool = False
    test_images_in_target: int = 0
    gallery: Gallery | None = None
    views: Views | None = None
    target_test: SetFigures | None = None
    source_val: SetFigures | None = None
    features: list[FeaturePanel] | None = None
    curves: list[Curves] | None = None
    derived: list[tuple[str, str, str]] | None = None


def evidence_in(page: Path) -> Evidence | None:
    """None without a page, or for one that is damaged or of another release."""
    try:
        embedded = _EMBEDDED.search(page.read_bytes())
        return Evidence.model_validate_json(embedded[1]) if embedded else None
    except OSError, ValidationError:
        return None


def printable(name: object) -> str:
    """A file's name may hold bytes that are no text."""
    return str(name).encode(errors="replace").decode()
