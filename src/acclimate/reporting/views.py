"""What the teacher and the student saw: the target views of adaptation's last steps, with pseudo-labels."""

from itertools import islice

import torch
from PIL import Image

from acclimate.data.augment import augmented
from acclimate.data.batch import Batch, Images
from acclimate.deploy.model import Model
from acclimate.objectives.parts import stream_sizes
from acclimate.objectives.pseudo_labels import pseudo_labels
from acclimate.reporting.evidence import Picture, ViewPair, Views, printable
from acclimate.reporting.material import Material
from acclimate.reporting.pictures import LONGEST_SIDE, marks, middle, picture_of

_PAIRS = {"detection": 4, "classification": 6}


def make_views(material: Material, last_step: int) -> Views | None:
    """The views follow from the seed and the step, so these are the very ones. The teacher is as it was at the end."""
    config, settings = material.config, material.config.of_delivered.distill
    # A frozen teacher is the start, which is not kept if it is the larger of two networks.
    labellers = ("teacher", "") if config.has_student else ("delivered", "source_only")
    teacher = material.models.get(labellers[config.teacher == "frozen"])
    if teacher is None or material.feed is None:
        return None
    info, size = teacher.model.info, stream_sizes(config, "adapt")["target"]
    stream = material.feed.stream("target", size, config, "adapt")
    threshold = settings.lowest_threshold if settings.hard or settings.soft else config.detector.min_score
    batches = (stream.batch(step, slice(i, i + 1)) for step in reversed(range(last_step)) for i in range(size))
    return Views(
        classes=[printable(category.name) for category in info.classes],
        threshold=threshold,
        changes=list(settings.target_view),
        pairs=[_pair(material, batch, teacher.model, threshold) for batch in islice(batches, _PAIRS[info.task])],
    )


@torch.no_grad()
def _pair(material: Material, batch: Batch, teacher: Model, threshold: float) -> ViewPair:
    config, side = material.config, LONGEST_SIDE[teacher.info.task]
    weak = batch.translated if config.distill.teacher_view == "translated" else batch.images
    assert weak is not None
    found = teacher.detector.detect(teacher.detector.features(weak.to(teacher.device)), threshold)
    settings = config.of_delivered.distill
    is_taught = pseudo_labels(found, settings).valid if settings.hard or settings.soft else found.valid
    corners, classes, scores = (
        column[is_taught].cpu().numpy() for column in (found.corners, found.classes, found.scores)
    )
    return ViewPair(
        teacher=_picture(weak, side),
        student=_picture(augmented(batch, config.distill.target_view, config.augment), side),
        labels=marks(corners, classes, scores, middle(weak.sizes[0].tolist())),
    )


def _picture(image: Images, longest_side: int) -> Picture:
    height, width = image.sizes[0].tolist()
    return picture_of(Image.fromarray(image.pixels[0, :, :height, :width].permute(1, 2, 0).numpy()), longest_side)
