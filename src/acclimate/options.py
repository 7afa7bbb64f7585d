"""The options that commands share. The docstring of `RunOptions` is the help of `train` and `adapt`."""

from pathlib import Path
from typing import Any, Literal, TypedDict

from acclimate.errors import InputError

DEFAULT_THRESHOLD = 0.5

Precision = Literal["auto", "fp32", "bf16", "fp16"]


class RunOptions(TypedDict, total=False):
    """An option that is left out, or None, takes its value from the config file or from a rule.

    Parameters
    ----------
    source
        The labelled images: a label file or a data set's folder.
    source_val
        Labelled source images to score on. Default: the data set's validation split, or a held-out share.
    target_test
        Labelled target images to score on. They never change the model.
    target_labels
        Labelled target images to train on, for the oracle methods alone. Others take --target-train.
    recipe
        A paper's settings for a benchmark: cityscapes-foggy, sim10k-cityscapes, cfc-kenai-channel, or a task such as
        office-31:amazon-webcam or imageclef-da:i-p.
    data_root
        The folder that holds the data sets of --recipe, in place of --source and the other data options.
    class_map
        OLD=NEW renames or merges a class; OLD= drops it. As OLD, * stands for all other classes.
    model
        rcnn-small (the default on a CPU), rcnn-r50 (on a GPU), rcnn-convnext-t or -l, rcnn-dinov2-s, vitdet-b or -l,
        yolov5n, s or m, deformable-detr, rcnn:TIMM_NAME, hf:REPOSITORY_OR_FOLDER, or a trained model to go on from.
        For a classifier, any timm name: resnet18 is the default on a CPU, and resnet50 on a GPU.
    weights
        Where a named model starts: coco, imagenet, none or a file. Default: the best public weights that it has.
    minutes
        A time limit for the whole command. The steps are planned to fit it.
    steps
        Steps after the burn-in. For train without --burn-in-steps, all steps.
    burn_in_steps
        Steps on the source alone, before adaptation.
    batch_size
        Images a step: source plus target, over all devices.
    image_size
        The short side that images are resized to, in pixels. A classifier sees a square of that side.
    tile
        Train and predict on tiles of this side, in original pixels. For images far larger than their objects.
    precision
        auto takes the fastest that the hardware has.
    device
        auto, cpu, cuda or cuda:N.
    devices
        How many GPUs, or CPU processes, share the work.
    seed
        The seed of all random choices. Default: 0.
    resume
        Go on with the run in --out, or start it if there is none.
    overwrite
        Replace the run in --out.
    config
        A YAML file of settings, such as a run's config.yaml.
    set
        key=value for any setting, such as augment.multi_scale=false.
    """

    source: Path | str
    source_val: Path | str
    target_test: Path | str
    target_labels: Path | str
    recipe: str
    data_root: Path | str
    class_map: list[str] | dict[str, str | None]
    model: str | Path
    weights: str | Path
    minutes: float
    steps: int
    burn_in_steps: int
    batch_size: int
    image_size: int
    tile: int
    precision: Precision
    device: str
    devices: int
    seed: int
    resume: bool
    overwrite: bool
    config: Path | str
    set: list[str] | dict[str, Any]


def require_probability(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold {threshold}: a score lies between 0 and 1. Use one such as 0.5.")
