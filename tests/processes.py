"""The command in processes of its own, which a test can signal and kill."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import torch

from acclimate import cli

_PATIENCE = 300
# Importing PyTorch takes several times as long as a tiny run, so each process is forked from one that has done it.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["acclimate.cli", "acclimate.job.launch"])


class Process:
    """`prepare` runs in it before the command does."""

    def __init__(self, tokens, env, prepare):
        (self._out, out), (self._errors, errors) = _FORKS.Pipe(duplex=False), _FORKS.Pipe(duplex=False)
        with out, errors:
            self.forked = _FORKS.Process(target=_run, args=(tokens, env, torch.get_num_threads(), prepare, out, errors))
            self.forked.start()
        self.pid, self._tokens = self.forked.pid, tokens

    def send(self, number):
        os.kill(self.pid, number)

    def wait_for(self, condition):
        give_up = time.monotonic() + _PATIENCE
        while not condition():
            assert self.forked.is_alive(), self.ended().stderr
            assert time.monotonic() < give_up
            time.sleep(0.005)

    def ended(self):
        """Its own children hold its output open, so this also waits for them."""
        self.forked.join(_PATIENCE)
        assert not self.forked.is_alive()
        return subprocess.CompletedProcess(self._tokens, self.forked.exitcode, _text(self._out), _text(self._errors))


def _run(tokens, env, threads, prepare, out, errors):
    os.environ.update({"OMP_NUM_THREADS": "1"} | env)
    torch.set_num_threads(threads if "MASTER_PORT" not in env else 1)
    os.dup2(out.fileno(), 1)
    os.dup2(errors.fileno(), 2)
    sys.stdout, sys.stderr = os.fdopen(1, "w", closefd=False), os.fdopen(2, "w", buffering=1, closefd=False)
    if prepare:
        prepare()
    sys.argv[1:] = tokens
    cli.main()


def _text(pipe):
    with pipe, open(pipe.fileno(), closefd=False) as stream:
        return stream.read()


@contextmanager
def started(tokens, env=None, prepare=None):
    """It does not outlive the test."""
    process = Process(tokens, env or {}, prepare)
    try:
        yield process
    finally:
        process.forked.kill()
        process.forked.join()


def succeed(tokens):
    with started(tokens) as process:
        result = process.ended()
    assert result.returncode == 0, result.stderr
    return result


def as_srun(first, second):
    """The results of two commands, as the two tasks of a SLURM step."""
    env = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_LOCALID": "0", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": _free_port()}
    with started(first, env | {"SLURM_PROCID": "0"}) as one, started(second, env | {"SLURM_PROCID": "1"}) as other:
        return _all_succeeded([one.ended(), other.ended()])


def as_torchrun(first, second):
    meeting = ["--nnodes=2", "--nproc-per-node=1", "--master-addr=127.0.0.1", f"--master-port={_free_port()}"]
    with ExitStack() as stack:
        nodes = []
        for rank, tokens in enumerate((first, second)):
            command = [
                sys.executable,
                "-m",
                "torch.distributed.run",
                *meeting,
                f"--node-rank={rank}",
                "-m",
                "acclimate",
            ]
            how = {"env": os.environ | {"OMP_NUM_THREADS": "1"}, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            nodes.append(stack.enter_context(subprocess.Popen([*command, *tokens], text=True, **how)))
            stack.callback(nodes[-1].terminate)
        outputs = [node.communicate(timeout=_PATIENCE) for node in nodes]
    ends = zip(nodes, outputs, strict=True)
    return _all_succeeded([subprocess.CompletedProcess(node.args, node.returncode, *output) for node, output in ends])


def _all_succeeded(results):
    assert [result.returncode for result in results] == [0, 0], [result.stderr for result in results]
    return results


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def die_in_the_second_checkpoint():
    """As a `prepare`: SIGKILL comes when half of it is written."""
    save, calls = torch.save, []

    def dying(state, file):
        save(state, file)
        calls.append(file)
        if len(calls) == 2:
            file.truncate(file.tell() // 2)
            signal.raise_signal(signal.SIGKILL)

    torch.save = dying
