"""Classes across files: matched by name, and renamed, merged or dropped by `--class-map`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count

from acclimate.data.messages import Notify, quoted
from acclimate.data.records import Category, LabelledSet
from acclimate.data.values import tidy_name
from acclimate.errors import InputError, did_you_mean

ClassMap = Mapping[str, str | None]

_OTHERS = "*"


def parse_class_map(items: Sequence[str] | ClassMap | None) -> dict[str, str | None]:
    """Read `OLD=NEW` (rename, or merge into one name) and `OLD=` (drop). Each name is mapped once, never in a chain."""
    if isinstance(items, Mapping):
        return {old: new or None for old, new in items.items()}
    class_map: dict[str, str | None] = {}
    for item in [items] if isinstance(items, str) else items or ():
        old, equals, new = (tidy_name(part) for part in item.partition("="))
        if not old or not equals or "=" in new:
            raise InputError(f"--class-map '{item}': write one OLD=NEW to rename or merge a class, or OLD= to drop it.")
        if class_map.setdefault(old, new or None) != (new or None):
            raise InputError(f"--class-map: the class '{old}' is mapped in two ways. Keep one.")
    return class_map


def mapped_name(class_map: ClassMap, name: str) -> str | None:
    """None for a dropped class. `*` stands for every class that the map does not name."""
    return class_map.get(name, class_map.get(_OTHERS, name))


def require_known_names(class_map: ClassMap, names: Iterable[str]) -> None:
    """Refuse a map that mentions a class which no file has: it is a typing mistake, and would do nothing."""
    names = dict.fromkeys(names)
    if unknown := [name for name in class_map if name not in names and name != _OTHERS]:
        raise InputError(
            f"--class-map: no label file has a class {quoted(unknown)}. Use the names as typed there: {quoted(names)}."
            + did_you_mean(unknown[0], names)
        )


def notice_unknown_classes(role: str, scored: LabelledSet, knower: str, known: Collection[str], notify: Notify) -> None:
    """For classification, sharing no class at all is an error: one side has numbers, say, and the other names."""
    known = dict.fromkeys(known)
    unknown = [name for name in scored.names_with_boxes() if name not in known]
    if scored.task == "classification" and unknown == scored.names_with_boxes():
        raise InputError(
            f"{role} has no class in common with {knower}: it has {quoted(unknown)}, and {knower} has {quoted(known)}. "
            "Name numbered classes in a classes.txt beside their list, or rename classes with --class-map OLD=NEW."
        )
    if unknown:
        notify(
            f"{role} has {scored.label_noun} of {quoted(unknown)}, but {knower} has none (it has {quoted(known)}). "
            "Such a class scores 0: rename it with --class-map OLD=NEW, or drop it with --class-map OLD=."
        )


def merge_categories(declared: Iterable[tuple[str, int | str | None]], class_map: ClassMap) -> tuple[Category, ...]:
    """One category per mapped name, in order of appearance. It keeps the user's id unless another class has it."""
    wishes: dict[str, int | str | None] = {}
    for name, wish in declared:
        if (mapped := mapped_name(class_map, name)) is not None:
            wishes.setdefault(mapped, wish)
    holders: dict[str, str] = {}
    for name, wish in wishes.items():
        holders.setdefault(str(wish), name)
    free_ids = (number for number in count(1) if str(number) not in holders)
    return tuple(
        Category(name, wish if wish is not None and holders[str(wish)] == name else next(free_ids))
        for name, wish in wishes.items()
    )
