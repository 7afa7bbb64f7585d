"""`acclimate check`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from acclimate.commands.arguments import checked
from acclimate.errors import InputError

if TYPE_CHECKING:
    from acclimate.data.checking import CheckReport


@checked
def check(
    data: Path | str, *, save_coco: Path | str | None = None, class_map: list[str] | dict[str, str | None] | None = None
) -> CheckReport:
    """Read a data set and its images, and list its contents and its problems.

    Parameters
    ----------
    data
        A label file, a data set's folder, or a folder of images.
    save_coco
        Write the data set, as it was read, to this COCO file. For detection only.
    class_map
        OLD=NEW renames or merges a class; OLD= drops it.
    """
    from acclimate.data.checking import check_data
    from acclimate.data.classes import parse_class_map
    from acclimate.data.reading import task_of
    from acclimate.data.writing import require_replaceable, write_coco

    if save_coco is not None:
        require_replaceable(Path(save_coco), "--save-coco")
        if task_of(Path(data)) == "classification":
            raise InputError(
                f"--save-coco: {data} has one class for each image, and a COCO file holds boxes. Leave the option out."
            )
    report = check_data(Path(data), parse_class_map(class_map))
    if save_coco is not None:
        write_coco(report.data, Path(save_coco))
    return report
