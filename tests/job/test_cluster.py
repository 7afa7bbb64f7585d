"""Two gloo processes, started in each of the supported ways, against one process on the same batch."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import pytest
import torch
from tiny_runs import (
    arguments,
    ended,
    label_with_own_boxes,
    log_of,
    options,
    reached,
    same_weights,
    started,
    succeed,
    wait_for,
)

import acclimate

# After one step of SGD without weight decay, the momentum is the gradient.
ONE_STEP = {"optimizer.name": "sgd", "optimizer.weight_decay": 0, "detector.min_score": 0}


def one_step(scenes, out, set=None, **changes):
    """Six images: three of each domain, which two processes share unevenly. One has no boxes among its images."""
    changes = {"source": scenes / "one-empty.json", "source_val": scenes / "own-boxes.json"} | changes
    return options(scenes, out, ONE_STEP | (set or {}), batch_size=6, burn_in_steps=0, steps=1, **changes)


def gradient(out):
    state = torch.load(max((out / "checkpoints").glob("*.pt")))["trainer"]["optimizer"]["state"]
    return torch.cat([state[index]["momentum_buffer"].flatten() for index in sorted(state)])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


@pytest.fixture(scope="module")
def alone(scenes, tmp_path_factory):
    labels = json.loads((scenes / "source.json").read_text())
    labels["images"] = labels["images"][:3]
    labels["annotations"] = [box for box in labels["annotations"] if box["image_id"] == 1]
    (scenes / "one-empty.json").write_text(json.dumps(labels))
    out = tmp_path_factory.mktemp("alone")
    acclimate.adapt(**one_step(scenes, out, source_val=scenes / "val.json"))
    label_with_own_boxes(out, scenes / "val", scenes / "own-boxes.json")
    return out


def assert_same_step(out, alone):
    assert (gradient(out) - gradient(alone)).norm() < 1e-4 * gradient(alone).norm()
    (ours,), (theirs,) = log_of(out), log_of(alone)
    assert ours | {"stage": 0, "seconds": 0} == pytest.approx(theirs | {"stage": 0, "seconds": 0}, rel=1e-4)
    score = json.loads((out / "summary.json").read_text())["scores"]["delivered"]["source_val"]
    config = json.loads((out / "checkpoints" / "plan.json").read_text())["config"]
    assert 0 < score < 100
    assert score == pytest.approx(acclimate.evaluate(config["source_val"], model=out, device="cpu").ap50, rel=1e-3)


def test_micro_batches(scenes, alone, tmp_path):
    acclimate.adapt(**one_step(scenes, tmp_path, {"micro_batch_size": 2}))
    assert_same_step(tmp_path, alone)


def test_devices_option(scenes, alone, tmp_path):
    acclimate.adapt(**one_step(scenes, tmp_path, {"micro_batch_size": 1}, devices=2))
    assert_same_step(tmp_path, alone)


@pytest.mark.parametrize("launcher", ["torchrun", "slurm"])
def test_two_nodes_with_no_shared_run_folder(scenes, alone, tmp_path, launcher):
    port = free_port()
    with ExitStack() as stack:
        nodes = []
        for node in "01":
            how = {"env": {"SLURM_PROCID": node, "SLURM_STEP_NUM_TASKS": "2", "SLURM_LOCALID": "0"}}
            how["env"] |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
            if launcher == "torchrun":
                meeting = ["--nnodes=2", f"--node-rank={node}", "--master-addr=127.0.0.1", f"--master-port={port}"]
                how = {"launcher": ["-m", "torch.distributed.run", "--nproc-per-node=1", *meeting]}
            nodes.append(stack.enter_context(started(arguments("adapt", one_step(scenes, tmp_path / node)), **how)))
        results = [ended(node) for node in nodes]
    assert [result.returncode for result in results] == [0, 0], [result.stderr for result in results]
    assert [bool(result.stdout) for result in results] == [True, False]
    assert not (tmp_path / "1").exists()
    assert_same_step(tmp_path / "0", alone)


def children(process):
    return [int(pid) for pid in subprocess.check_output(["pgrep", "-P", str(process.pid)]).split()]


def test_a_job_ends_with_any_of_its_processes_and_resumes(scenes, tmp_path):
    def command(out, **changes):
        # No pseudo-boxes on any process, ever.
        settings = {"checkpoint_seconds": 0, "distill.threshold": 1}
        return arguments("adapt", options(scenes, out, settings, burn_in_steps=8, steps=12, devices=2, **changes))

    succeed(command(tmp_path / "unbroken"))
    out = tmp_path / "broken"
    breaks = [
        (("burn_in", 2), lambda process: os.kill(children(process)[1], signal.SIGKILL), "The job ended early"),
        (("adapt", 1), lambda process: process.terminate(), "Stopped and saved"),
        (("adapt", 6), lambda process: process.kill(), ""),
    ]
    for moment, interfere, words in breaks:
        with started(command(out, resume=True)) as process:
            wait_for(reached(out, *moment), process)
            interfere(process)
            result = ended(process)  # The workers hold its output open, so this also waits for them.
        assert result.returncode != 0
        assert words in result.stderr
        assert "Traceback" not in result.stderr
        assert not (out / "summary.json").exists()
    succeed(["adapt", "--out", str(out), "--resume"])
    assert same_weights(out, tmp_path / "unbroken")


def test_a_mistake_is_reported_once_as_a_mistake(scenes, tmp_path):
    with pytest.raises(acclimate.InputError, match="Use at least 4"):
        acclimate.adapt(**options(scenes, tmp_path, devices=2, batch_size=3))


def test_processes_share_the_checks_and_choose_together(scenes, tmp_path):
    summary = acclimate.adapt(**options(scenes, tmp_path, {"selection.every": 1}, method=None, devices=2))
    assert [check.step for check in summary.selection.checks] == [0, 1, 2]
    assert acclimate.load(tmp_path).info.origin.step == summary.delivered.step
