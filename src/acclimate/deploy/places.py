"""`predict` writes neither over what it reads, nor any picture among the images."""

from collections.abc import Sequence
from pathlib import Path

from acclimate.data.draft import ImageEntry
from acclimate.data.writers.base import require_outside
from acclimate.data.writers.names import output_stems
from acclimate.deploy.outputs import Output
from acclimate.errors import InputError


def require_apart(images: Path, output: Output, draw: Path | None) -> None:
    """As far as the paths alone tell."""
    if output.is_folder:
        require_outside("--out", output.path, images)
    if draw:
        require_outside("--draw", draw, images)
        if draw.resolve().is_relative_to(output.path.resolve()):
            raise InputError(f"--draw {draw} lies in --out {output.path}. Give it a folder of its own.")


def require_apart_from_listed(images: Path, entries: Sequence[ImageEntry], output: Output, draw: Path | None) -> None:
    """The same for what a label file leads to. A new folder beside the file that was passed is fine."""
    out = output.path.resolve()
    if out in {file.resolve() for file in {images, *(entry.label_file or images for entry in entries)}}:
        raise InputError(f"--out {output.path} is being read, as {images} or its labels. Name another file.")
    homes, given = {home.resolve() for home in {entry.path.parent for entry in entries}}, images.resolve()
    if output.is_folder and any(home.is_relative_to(out) for home in homes):
        raise InputError(f"--out {output.path} holds the images that are to be read. Name another folder.")
    filled = {("--out", output.path, output.path)} if output.is_folder else set()
    if draw:
        filled |= {("--draw", draw, (draw / stem).parent) for stem in output_stems([entry.name for entry in entries])}
    for option, named, folder in sorted(filled):
        real = folder.resolve()
        for home in (real, *(above for above in real.parents if not given.is_relative_to(above))):
            if home in homes:
                raise InputError(f"{option} {named}: its pictures would join the images in {home}. Choose another.")
