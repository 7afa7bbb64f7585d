"""Pictures of the images with their boxes, classes and scores."""

import colorsys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from acclimate.data.images import decode
from acclimate.data.records import Category
from acclimate.data.writers.base import ImageBoxes, Write, require_own_file
from acclimate.data.writers.names import output_stems
from acclimate.data.writers.staging import staging
from acclimate.errors import InputError

_MARK = b"Drawn by Acclimate"
_LONGEST_SIDE = 8192
_GOLDEN_TURN = 0.618034


@contextmanager
def picture_writer(folder: Path, categories: Sequence[Category], names: Sequence[str]) -> Iterator[Write]:
    """A JPEG for each image, named like it. One may replace an earlier drawing, and nothing else."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--draw {folder} is a file. Name a folder.")
    files = [f"{stem}.jpg" for stem in output_stems(names)]
    for file in files:
        require_own_file(folder / file, "--draw", lambda head: _MARK in head)
    with staging(folder) as stage:

        def write(image: ImageBoxes) -> None:
            picture = draw(decode(image.path), image, categories)
            picture.save(stage / str(image.index), "JPEG", quality=90, comment=_MARK)

        yield write
        for index, file in enumerate(files):
            if (drawn := stage / str(index)).exists():
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                drawn.replace(folder / file)


def draw(picture: Image.Image, found: ImageBoxes, categories: Sequence[Category]) -> Image.Image:
    """In place. The best box is drawn last, and so lies on top."""
    assert found.scores is not None
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    boxes = found.boxes * picture.width / found.size[1]
    pen = ImageDraw.Draw(picture)
    # Lettering grows with the image, but not past what small objects can carry.
    typical = float((boxes[:, 2:] - boxes[:, :2]).mean()) if len(boxes) else 0
    font = ImageFont.load_default(height := max(10, round(min(max(picture.size) / 50, typical / 4))))
    for box, index, score in reversed(list(zip(boxes.tolist(), found.classes.tolist(), found.scores, strict=True))):
        red, green, blue = (
            round(255 * share) for share in colorsys.hsv_to_rgb((0.14 + index * _GOLDEN_TURN) % 1, 0.6, 1)
        )
        pen.rectangle(box, outline=(red, green, blue), width=max(1, height // 7))
        label = f"{' '.join(categories[index].name.split())} {score:.2f}"
        length, line = pen.textlength(label, font) + 4, 1.2 * height
        left, top = max(0, min(box[0], picture.width - length)), max(0, box[1] - line)
        pen.rectangle((left, top, left + length, top + line), fill=(red, green, blue))
        pen.text((left + 2, top), label, fill="black", font=font)
    return picture
