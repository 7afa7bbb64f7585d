"""The XML file of one image in Pascal VOC form."""

import math
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

from acclimate.data.draft import Draft
from acclimate.data.geometry import Box, centred, enclose, enclose_turned
from acclimate.data.label_files import read_bytes
from acclimate.data.values import class_name, declared_size, flag, number
from acclimate.errors import InputError


def stated_image(file: Path) -> str:
    return _parse(file).findtext("filename", "")


def read_file(draft: Draft, image: int, file: Path) -> None:
    root = _parse(file)
    draft.declare_size(image, declared_size(root.findtext("size/height"), root.findtext("size/width")))
    for place, element in enumerate(root.findall("object"), start=1):
        try:
            difficult = flag(element.findtext("difficult"), "<difficult>")
            draft.add_box(image, place, class_name(element.findtext("name")), _read_box(element), difficult)
        except ValueError as reason:
            draft.add_problem(file, place, reason)


def _parse(file: Path) -> Element:
    content = read_bytes(file)
    try:
        root = ElementTree.fromstring(content.lstrip())
    except ElementTree.ParseError as error:
        line = error.position[0] + content.count(b"\n", 0, len(content) - len(content.lstrip()))
        raise InputError(
            f"{file}, line {line}: not valid XML ({ErrorString(error.code)}). Mend it there, and save it as UTF-8."
        ) from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{file}: its encoding cannot be read ({error}). Save it as UTF-8.") from None
    for element in root.iter():
        if "}" in element.tag:
            element.tag = element.tag.rpartition("}")[2]  # Without its namespace.
    if root.tag != "annotation":
        raise InputError(f"{file}: it holds <{root.tag}>, not VOC's <annotation>. Export it as Pascal VOC or COCO.")
    return root


def _read_box(element: Element) -> Box:
    """Only direct children count: a <part> has a name and a box of its own."""
    if (box := element.find("bndbox")) is not None:
        corners = enclose(_numbers(box, "xmin", "ymin", "xmax", "ymax"))
        for attributes in element.findall("attributes"):
            for attribute in attributes.findall("attribute"):
                if attribute.findtext("name", "").strip() == "rotation":
                    return enclose_turned(corners, *_numbers(attribute, "value"))
        return corners
    if (box := element.find("robndbox")) is not None:  # roLabelImg, in radians.
        return enclose_turned(centred(*_numbers(box, "cx", "cy", "w", "h")), math.degrees(*_numbers(box, "angle")))
    raise ValueError("it has no <bndbox>. Give it one, or remove the object.")


def _numbers(parent: Element, *tags: str) -> list[float]:
    return [number(parent.findtext(tag), f"<{tag}>") for tag in tags]
