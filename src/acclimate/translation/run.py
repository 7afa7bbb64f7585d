"""From two sets of images to a folder of their translations."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from pydantic import ValidationError

from acclimate.config.flat import worded
from acclimate.data.records import ImageSet
from acclimate.errors import InputError
from acclimate.files import atomic_write
from acclimate.hardware import reusing_freed_memory
from acclimate.terminal import notify, progress
from acclimate.translation.fid import FeatureNetwork, choose_network
from acclimate.translation.learning import Learning
from acclimate.translation.networks import Generator, pair
from acclimate.translation.pictures import copies_of, save_copy
from acclimate.translation.planning import Costs, Sets, schedule_by_rule
from acclimate.translation.record import DOMAINS, Plan, TranslationSummary, digests
from acclimate.translation.settings import Options, choose_networks
from acclimate.translation.workspace import Workspace, copy_names


class OtherTranslation(InputError):
    """The folder holds a translation of other images, or with other options."""


def translate_sets(
    source: ImageSet,
    target: ImageSet,
    out: Path,
    *,
    steps: int | None,
    seconds: float | None,
    seed: int,
    device: torch.device,
    overwrite: bool = False,
    **more: Any,
) -> TranslationSummary:
    """Fill `out`, go on with it or reuse it, if it holds the same images and options. `more` are further `Options`.

    `seconds` bounds the whole call. It is no part of what makes a folder the same, since it differs on each attempt.
    """
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    options, sets, folder = checked_options(steps=steps, seed=seed, **more), (source, target), Workspace(out)
    copies = {d: dict(zip(copy_names(s), digests(s), strict=True)) for d, s in zip(DOMAINS, sets, strict=True)}
    if overwrite or not folder.read_plan():
        folder.require_only_own_files((*source.paths, *target.paths))
    elif summary := _finished(folder, options, copies):
        return summary
    with folder.locked(), reusing_freed_memory():
        plan = None if overwrite else _same_plan(folder, options, copies)
        state = folder.checkpoints.newest(notify) if plan else None
        if not plan or not state or "gan" in state:
            plan, network, reserve = _prepare(sets, options, plan, copies, device, deadline)
            if state is None:
                folder.begin(plan)
            state = Learning(sets, plan, network, device, state).run(folder.checkpoints, deadline - reserve)
        folder.reopen(plan)
        for domain, images, generator, weights in zip(
            DOMAINS, sets, pair(Generator, plan.networks, device), state["chosen"], strict=True
        ):
            generator.load_state_dict(weights)
            _write_missing(generator, images, [out / domain / name for name in plan.copies[domain]], domain)
        summary = TranslationSummary(plan=plan, folder=out, **state["outcome"])
        folder.finish(summary)
    return summary


def checked_options(**values: Any) -> Options:
    try:
        options = Options(**values)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(worded(f"--{first['loc'][0]}", first)) from None
    if options.steps and options.epochs:
        raise InputError("--steps and --epochs both give the length of the training. Pass one of them.")
    return options


def _same_plan(folder: Workspace, options: Options, copies: dict[str, dict[str, str]]) -> Plan | None:
    if not (plan := folder.read_plan()):
        return None
    changed = [f"--{key.replace('_', '-')}" for key, value in options if value != getattr(plan.options, key)]
    if options.steps == plan.schedule.steps:  # Asking for the length that was planned is asking for the same.
        changed = [option for option in changed if option not in ("--steps", "--epochs", "--minutes")]
    other_images = [d for d in DOMAINS if list(copies[d].values()) != list(plan.copies[d].values())]
    if changed or other_images:
        difference = f"of other {other_images[0]} images" if other_images else f"with another {changed[0]}"
        raise OtherTranslation(
            f"{folder.path} holds a translation {difference}. Choose another --out, or replace it with --overwrite."
        )
    return plan


def _finished(folder: Workspace, options: Options, copies: dict[str, dict[str, str]]) -> TranslationSummary | None:
    """This takes no lock and writes nothing, so that several runs can share a finished folder."""
    whole = all(file.exists() for file in folder.copies(_same_plan(folder, options, copies)))
    return folder.read_summary() if whole else None


def _prepare(
    sets: Sets,
    options: Options,
    plan: Plan | None,
    copies: dict[str, dict[str, str]],
    device: torch.device,
    deadline: float,
) -> tuple[Plan, FeatureNetwork | None, float]:
    """The plan, new if there is none, its feature network, and the seconds to keep for the work after training."""
    timed = deadline < math.inf
    name = (plan.schedule.fid_network or "none") if plan else options.fid_network
    network = choose_network(name if min(map(len, sets)) > 1 else "none", device, notify)
    spec = plan.networks if plan else choose_networks(options, *sets, device.type == "cuda")
    costs = Costs(sets, spec, network, device) if timed else None
    if plan is None:
        schedule = schedule_by_rule(options, sets, network, device, timed)
        schedule = costs.fit(schedule, deadline - time.monotonic()) if costs else schedule
        plan = Plan(options=options, networks=spec, schedule=schedule, copies=copies)
    return plan, network if plan.schedule.fid_network else None, costs.after_training(plan.schedule) if costs else 0


def _write_missing(generator: Generator, images: ImageSet, files: list[Path], domain: str) -> None:
    missing = [index for index, file in enumerate(files) if not file.exists()]
    if not missing:
        return

    def write(index: int, copy: Image.Image) -> None:
        with atomic_write(files[missing[index]]) as temporary:
            save_copy(copy, temporary)

    with progress(f"Translating the {domain}", len(missing)) as show:
        for done, _ in enumerate(copies_of(generator, images.take(missing), write), 1):
            show(done)
