"""Two gloo processes, started in each of the supported ways, against one process on the same batch."""

import json
import os
import signal
import subprocess

import pytest
import torch
from processes import as_srun, as_torchrun, started
from tiny_runs import arguments, label_with_own_boxes, options, reached, same_weights, timeless_log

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
    (ours,), (theirs,) = timeless_log(out), timeless_log(alone)
    assert ours | {"stage": 0} == pytest.approx(theirs | {"stage": 0}, rel=1e-4)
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


@pytest.mark.parametrize("launch", [as_torchrun, as_srun])
def test_two_nodes_with_no_shared_run_folder(scenes, alone, tmp_path, launch):
    results = launch(*(arguments("adapt", one_step(scenes, tmp_path / node)) for node in "01"))
    assert [bool(result.stdout) for result in results] == [True, False]
    assert not (tmp_path / "1").exists()
    assert_same_step(tmp_path / "0", alone)


def kill_a_worker(process):
    os.kill(int(subprocess.check_output(["pgrep", "-P", str(process.pid)]).split()[1]), signal.SIGKILL)


def test_a_job_ends_with_any_of_its_processes_and_resumes(scenes, tmp_path):
    def command(out):
        # No pseudo-boxes on any process, ever.
        settings = {"checkpoint_seconds": 0, "distill.threshold": 1}
        return arguments("adapt", options(scenes, out, settings, burn_in_steps=8, steps=14, devices=2))

    as_srun(*[command(tmp_path / "unbroken")] * 2)
    out = tmp_path / "broken"
    resume = ["adapt", "--out", str(out), "--resume"]
    breaks = [
        (command(out), ("burn_in", 2), kill_a_worker, "The job ended early"),
        (resume, ("adapt", 1), lambda process: process.send(signal.SIGTERM), "Stopped and saved"),
        (resume, ("adapt", 8), lambda process: process.send(signal.SIGKILL), ""),
    ]
    for tokens, moment, interfere, words in breaks:
        with started(tokens) as process:
            process.wait_for(reached(out, *moment))
            interfere(process)
            result = process.ended()
        assert result.returncode != 0
        assert words in result.stderr
        assert "Traceback" not in result.stderr
        assert not (out / "summary.json").exists()
    as_srun(resume, resume)
    assert same_weights(out, tmp_path / "unbroken")


def test_processes_share_the_checks_and_choose_together(scenes, tmp_path):
    as_srun(*[arguments("adapt", options(scenes, tmp_path, {"selection.every": 1}, method=None))] * 2)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [check["step"] for check in summary["selection"]["checks"]] == [0, 1, 2]
    assert acclimate.load(tmp_path).info.origin.step == summary["delivered"]["step"]


def test_a_mistake_is_reported_once_as_a_mistake(scenes, tmp_path):
    with pytest.raises(acclimate.InputError, match="Use at least 4"):
        acclimate.adapt(**options(scenes, tmp_path, devices=2, batch_size=3))
