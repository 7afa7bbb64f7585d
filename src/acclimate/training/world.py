"""The processes of one job, as started by `--devices`, `torchrun` or SLURM's `srun`."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from acclimate.errors import AcclimateError, InputError, LostProcess
from acclimate.terminal import notify, silence


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The first process alone prints, and alone touches the run folder."""
        return self.rank == 0

    @property
    def notify(self) -> Callable[[str], None]:
        return notify if self.leads else silence

    def share(self, count: int) -> slice:
        """This process's part of `count` things. The parts cover all of them once."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, values: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self.size

    def any(self, *flags: bool) -> list[bool]:
        return self.sum(torch.tensor(flags, dtype=torch.int32)).bool().tolist() if self.size > 1 else list(flags)

    def gather[Result](self, value: Result) -> list[Result]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def from_leader[Result](self, work: Callable[[], Result]) -> Result:
        """Run `work` in the first process. All get its result, or raise its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None]
        if self.leads:
            try:
                outcome = [work()]
            except (AcclimateError, OSError) as error:
                outcome = [error]
        dist.broadcast_object_list(outcome)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]


def launched_place() -> tuple[int, int, int] | None:
    """Rank, rank on this node and number of processes, if a launcher started this process as one of several."""
    env = os.environ
    if "RANK" in env and "WORLD_SIZE" in env:
        place = env["RANK"], env.get("LOCAL_RANK", "0"), env["WORLD_SIZE"]
    elif "SLURM_STEP_NUM_TASKS" in env:  # Only srun sets it. A batch script has SLURM_NTASKS, but is a single process.
        place = env["SLURM_PROCID"], env.get("SLURM_LOCALID", "0"), env["SLURM_STEP_NUM_TASKS"]
    else:
        return None
    rank, local_rank, size = map(int, place)
    return (rank, local_rank, size) if size > 1 else None


def _meet_at_first_slurm_node() -> None:
    if "MASTER_ADDR" not in os.environ:
        command = ["scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]]
        os.environ["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]
    os.environ.setdefault("MASTER_PORT", str(20_000 + int(os.environ.get("SLURM_JOB_ID", 0)) % 10_000))


@contextmanager
def joined_world(device: torch.device) -> Iterator[World]:
    place = launched_place()
    if place is None:
        yield World(device)
        return
    rank, local_rank, size = place
    if "SLURM_STEP_NUM_TASKS" in os.environ:
        _meet_at_first_slurm_node()
    if not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        raise InputError("RANK and WORLD_SIZE are set, but MASTER_ADDR or MASTER_PORT is not. Start with torchrun.")
    if rank == 0:
        notify(f"Waiting for {size} processes at {os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}.")
    if device.type == "cuda":
        gpus = torch.cuda.device_count()
        if local_rank >= gpus > 1:
            raise InputError(f"This node has {gpus} GPUs, but more processes. Start one process for each GPU.")
        # A scheduler may show each process only its own GPU.
        device = torch.device("cuda", local_rank % gpus)
        torch.cuda.set_device(device)
    try:
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", rank=rank, world_size=size)
    except dist.DistError as error:
        raise AcclimateError(f"The processes did not meet. Check MASTER_ADDR and MASTER_PORT.\n{error}") from error
    try:
        yield World(device, rank, size)
    except RuntimeError as error:
        if isinstance(error, dist.DistError) or "gloo" in str(error):
            raise LostProcess(f"Another process of the job has ended. Go on with --resume.\n{error}") from error
        raise
    finally:
        dist.destroy_process_group()
