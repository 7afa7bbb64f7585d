"""What a format's reader gives: labels as the files state them, not yet checked against the images."""

import sys
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from acclimate.data.geometry import Box
from acclimate.data.messages import Notify
from acclimate.data.splits import Split

if TYPE_CHECKING:
    from acclimate.config import Task


class ImageEntry(NamedTuple):
    """An image as its labels describe it. `declared_size` is (height, width)."""

    path: Path
    name: str
    label_file: Path | None = None
    id: int | str | None = None
    declared_size: tuple[int, int] | None = None


@dataclass
class Draft:
    """The images, classes and boxes of one split, with what its reader found wrong or worth saying.

    Boxes are in pixels, or in fractions of the upright image if `fractional`. `place_format` turns a box's
    number into its place in a label file. `category_ids` holds every class, with the user's id if it has one.
    """

    place_format: str = ""
    fractional: bool = False
    task: Task = "detection"
    images: list[ImageEntry] = field(default_factory=list)
    category_ids: dict[str, int | str | None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.corners = array("d")
        self.owners = array("q")
        self.places = array("q")
        self.ignored = array("b")
        self.class_names: list[str] = []
        self.skipped: dict[str, tuple[int, str]] = {}

    def add_image(self, entry: ImageEntry) -> int:
        self.images.append(entry)
        return len(self.images) - 1

    def declare_size(self, image: int, size: tuple[int, int] | None) -> None:
        self.images[image] = self.images[image]._replace(declared_size=size)

    def skip(self, file: Path, place: int, what: str) -> None:
        """Note something that is passed over. All of a kind share one notice."""
        number, first = self.skipped.get(what) or (0, self._where(file, place))
        self.skipped[what] = number + 1, first

    def add_box(self, image: int, place: int, class_name: str, box: Box, ignored: bool = False) -> None:
        self.corners.extend(box)
        self.owners.append(image)
        self.places.append(place)
        self.ignored.append(ignored)
        self.class_names.append(sys.intern(class_name))

    def add_problem(self, file: Path | None, place: int, reason: object) -> None:
        self.problems.append(f"{self._where(file, place)}: {reason}")

    def classes(self) -> dict[str, int | str | None]:
        """With the user's ids: the declared classes in their order, then those that only boxes mention, by name."""
        return self.category_ids | dict.fromkeys(sorted(set(self.class_names) - self.category_ids.keys()))

    def give_notices(self, notify: Notify) -> None:
        for notice in self.notices:
            notify(notice)
        for what, (number, first) in self.skipped.items():
            notify(f"Passed over {what}: {number:,} (first: {first}).")

    def where_is(self, row: int) -> str:
        return self._where(self.images[self.owners[row]].label_file, self.places[row])

    def _where(self, file: Path | None, place: int) -> str:
        return f"{file}, {self.place_format.format(place)}"


@dataclass(frozen=True)
class Layout:
    """A data set as found from its path, with a reader for each split, so that only the needed ones are read.

    A reader's argument says whether to read the boxes and classes too, or only to list the images.
    Where there are no labels, `task` is None, and `doubt` may say why something there was not taken for labels.
    """

    format: str
    readers: dict[Split, Callable[[bool], Draft]]
    notices: tuple[str, ...] = ()
    task: Task | None = "detection"
    doubt: str | None = None
