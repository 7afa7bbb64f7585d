"""The time and peak memory of a process, of a call, and of a run's steps. Memory is read as Linux gives it."""

import ctypes
import gc
import json
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

# A process inherits the peak memory of the one that starts it, so a tiny one starts it and reports on it.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(f"\\n{time.perf_counter() - start} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss / 1024}", end="")
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float


class Finished(NamedTuple):
    output: str
    cost: Cost

    @property
    def figures(self) -> dict[str, Any]:
        """The JSON object on the last line of output."""
        return json.loads(self.output.splitlines()[-1])


def run_process(*command: object) -> Finished:
    """Its memory is the peak of the whole process. If it fails, this script ends with its message."""
    words = [str(word) for word in command]
    done = subprocess.run([sys.executable, "-S", "-c", _LAUNCHER, *words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{shlex.join(words)} failed:\n{done.stderr}")
    output, _, cost = done.stdout.rpartition("\n")
    return Finished(output, Cost(*map(float, cost.split())))


def run_python(*arguments: object) -> Finished:
    return run_process(sys.executable, *arguments)


def resident_mebibytes(field: str = "VmRSS") -> float:
    """This process's memory: `VmRSS` now, or `VmHWM` at its peak."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def run_call[Result](call: Callable[[], Result]) -> tuple[Result, Cost]:
    """Its memory is the most that it adds to this process."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Or the call would reuse what earlier ones have freed, and seem to need none.
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts anew.
    memory, start, cpu_start = resident_mebibytes(), time.perf_counter(), time.process_time()
    result = call()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return result, Cost(seconds, cpu_seconds, resident_mebibytes("VmHWM") - memory)


def logged_steps(run: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]
