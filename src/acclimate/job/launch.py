"""`--devices N`: start a process for each device, and end them all when one fails or this one dies."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import torch

from acclimate.config.flat import to_config
from acclimate.errors import AcclimateError, InputError, Interrupted, LostProcess
from acclimate.files import atomic_write
from acclimate.hardware import choose_device, usable_cores
from acclimate.job.folder import RunFolder
from acclimate.job.request import Request
from acclimate.job.run import run
from acclimate.reporting.summary import Summary
from acclimate.training.signals import deferred_signals
from acclimate.training.world import launched_place

# After one process fails, how long the others get to report their own view of it.
_GRACE_SECONDS = 3


def launch(request: Request) -> Summary:
    """Run in this process, unless several devices are asked for and no launcher has started a process for each."""
    request = _with_planned_layout(request)
    config = to_config(request.given)
    if config.devices == 1 or launched_place() is not None:
        return run(request)
    device = choose_device(config.device)
    if device.type == "cuda" and (device.index is not None or config.devices > torch.cuda.device_count()):
        raise InputError(
            f"--devices {config.devices} with --device {device}: PyTorch sees {torch.cuda.device_count()} GPUs here. "
            "Ask for no more than that, and choose among them with CUDA_VISIBLE_DEVICES."
        )
    return _run_in_processes(request, config.devices)


def _with_planned_layout(request: Request) -> Request:
    """A run resumes on the devices that it had, unless others are asked for."""
    plan = RunFolder(request.out).read_plan() if request.resume and launched_place() is None else None
    if plan is None:
        return request
    return replace(request, given=plan.config.model_dump(include={"device", "devices"}) | request.given)


def _run_in_processes(request: Request, processes: int) -> Summary:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    shared = {"OMP_NUM_THREADS": str(max(1, usable_cores() // processes)), **os.environ}
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(processes)}
    with tempfile.TemporaryDirectory() as folder, deferred_signals() as signalled:
        # Pickles pass only between our own processes, through a folder that no other user can read.
        Path(folder, "request").write_bytes(pickle.dumps(request))
        workers = [
            subprocess.Popen(
                [sys.executable, "-m", "acclimate.job.launch", folder],
                env=shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
                stdin=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C reaches only the launcher, which passes it on.
            )
            for rank in range(processes)
        ]
        try:
            _wait(workers, signalled)
            statuses = [worker.poll() for worker in workers]
        finally:
            for worker in workers:
                worker.kill()
                worker.communicate()
        outcomes = [pickle.loads(file.read_bytes()) for file in sorted(Path(folder).glob("outcome-*"))]

    if statuses == [0] * processes:
        return outcomes[0]
    for outcome in outcomes:
        if isinstance(outcome, BaseException) and not isinstance(outcome, LostProcess):
            raise outcome
    if signalled.is_set():
        raise Interrupted("Stopped. Go on with --resume.")
    ended = ", ".join(f"process {rank} with status {status}" for rank, status in enumerate(statuses) if status)
    raise AcclimateError(f"The job ended early ({ended}). Go on from its last checkpoint with --resume.")


def _wait(workers: list[subprocess.Popen[bytes]], signalled: threading.Event) -> None:
    give_up, passed_on = float("inf"), False
    while None in (statuses := [worker.poll() for worker in workers]) and time.monotonic() < give_up:
        if any(statuses):
            give_up = min(give_up, time.monotonic() + _GRACE_SECONDS)
        if signalled.is_set() and not passed_on:
            passed_on = True
            for worker in workers:
                worker.send_signal(signal.SIGTERM)
        time.sleep(0.1)


def _work(folder: Path) -> int:
    def end_with_the_launcher() -> None:
        os.read(sys.stdin.fileno(), 1)  # The pipe closes when the launcher dies, even of SIGKILL.
        os._exit(1)

    threading.Thread(target=end_with_the_launcher, daemon=True).start()
    outcome: Summary | BaseException
    try:
        outcome = run(pickle.loads((folder / "request").read_bytes()))
    except (AcclimateError, OSError, KeyboardInterrupt) as error:
        outcome = error
    with atomic_write(folder / f"outcome-{int(os.environ['RANK']):05}") as temporary:
        temporary.write_bytes(pickle.dumps(outcome))
    return int(isinstance(outcome, BaseException))


if __name__ == "__main__":
    sys.exit(_work(Path(sys.argv[1])))
