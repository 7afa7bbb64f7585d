"""Matching paths by their ends, since the same file has another start in each tool and on each machine."""

import re
from collections import defaultdict
from collections.abc import Iterable

from acclimate.data.folders import fold

Parts = tuple[str, ...]


def name_parts(name: str) -> Parts:
    """The folded folders and base name of a path that was written on any system."""
    return tuple(part for part in re.split(r"[/\\]", fold(name)) if part not in ("", "."))


def endings(parts: Parts) -> list[Parts]:
    """A path's parts, then the same without the first, and so on down to the base name."""
    return [parts[start:] for start in range(len(parts))]


class EndingIndex[Item]:
    """Items by the parts of their paths. Endings are indexed on first need, for one base name at a time."""

    def __init__(self, keyed: Iterable[tuple[Parts, Item]]) -> None:
        self._by_base: dict[Parts, list[tuple[Parts, Item]]] = defaultdict(list)
        self._by_ending: dict[Parts, list[Item]] = defaultdict(list)
        for parts, item in keyed:
            self._by_base[parts[-1:]].append((parts, item))

    def ending_with(self, parts: Parts) -> list[Item]:
        """The items whose paths end with all of these parts."""
        if parts[-1:] not in self._by_ending:
            for own, item in self._by_base.get(parts[-1:], ()):
                for ending in endings(own):
                    self._by_ending[ending].append(item)
        return self._by_ending.get(parts, [])

    def closest(self, parts: Parts) -> list[Item]:
        """Of the items with this base name, those whose paths share the longest ending with it."""
        namesakes = self._by_base.get(parts[-1:], [])
        if len(namesakes) < 2:
            return [item for _, item in namesakes]
        return next(filter(None, map(self.ending_with, endings(parts))))
