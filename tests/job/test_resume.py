"""Real processes are killed, and the resumed run must equal one that was never broken."""

import json
import resource
import shutil
import signal

import pytest
import torch
from processes import die_in_the_second_checkpoint, started, succeed
from tiny_runs import arguments, log_of, options, reached, same_weights, timeless_log

import acclimate


def longer(scenes, out, checkpoint_seconds, **changes):
    return options(scenes, out, set={"checkpoint_seconds": checkpoint_seconds}, burn_in_steps=10, steps=10, **changes)


def command(scenes, out, checkpoint_seconds=0, **changes):
    return arguments("adapt", longer(scenes, out, checkpoint_seconds, **changes))


@pytest.fixture(scope="module")
def unbroken(scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    acclimate.adapt(**longer(scenes, out, 1000))
    return out


def assert_same_run(out, unbroken):
    assert same_weights(out, unbroken)
    assert same_weights(out, unbroken, "source_only.safetensors")
    assert timeless_log(out) == timeless_log(unbroken)
    assert (
        json.loads((out / "summary.json").read_text())["scores"]
        == (json.loads((unbroken / "summary.json").read_text())["scores"])
    )
    assert len(list((out / "checkpoints").glob("*.pt"))) <= 2
    assert not list(out.rglob("*.tmp"))


def test_kills_in_each_stage_and_in_a_write_lose_nothing(scenes, unbroken, tmp_path):
    for moment in (tmp_path / "config.yaml").exists, reached(tmp_path, "burn_in", 4), reached(tmp_path, "adapt", 2):
        with started(command(scenes, tmp_path, resume=True)) as process:
            process.wait_for(moment)
            process.send(signal.SIGKILL)
        assert not (tmp_path / "summary.json").exists()
    with started(command(scenes, tmp_path, resume=True), prepare=die_in_the_second_checkpoint) as process:
        assert process.ended().returncode == -signal.SIGKILL
    assert any((tmp_path / "checkpoints").glob(".*.tmp"))
    assert "Resuming after adapt step" in succeed(["adapt", "--out", str(tmp_path), "--resume"]).stderr
    assert_same_run(tmp_path, unbroken)


def test_signals_save_first_and_damage_falls_back(scenes, unbroken, tmp_path):
    for number, stage in ((signal.SIGINT, "burn_in"), (signal.SIGTERM, "adapt")):
        with started(command(scenes, tmp_path, 1000, resume=True)) as process:
            process.wait_for(reached(tmp_path, stage, 2))
            process.send(number)
            result = process.ended()
        assert result.returncode == 1
        assert f"saved at {stage} step {log_of(tmp_path)[-1]['step']}." in result.stderr
        assert "Traceback" not in result.stderr

    newest = max((tmp_path / "checkpoints").glob("*.pt"))
    content = bytearray(newest.read_bytes())
    content[len(content) // 2] ^= 1
    newest.write_bytes(content)
    errors = succeed(command(scenes, tmp_path, 1000, resume=True)).stderr
    assert f"{newest.name} is damaged" in errors
    assert "Resuming after burn_in step 10" in errors
    assert_same_run(tmp_path, unbroken)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs a limit on the file size of a running process")
def test_a_full_disk_leaves_the_last_checkpoint_whole(scenes, unbroken, tmp_path):
    with started(command(scenes, tmp_path, 1000)) as process:
        process.wait_for(reached(tmp_path, "adapt", 1))
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (10**6, 10**6))
        result = process.ended()
    assert result.returncode == 1
    assert "is full" in result.stderr
    assert "Traceback" not in result.stderr
    assert "Resuming after burn_in step 10" in succeed(command(scenes, tmp_path, 1000, resume=True)).stderr
    assert_same_run(tmp_path, unbroken)


def test_two_processes_cannot_share_a_folder(scenes, tmp_path):
    with started(arguments("adapt", options(scenes, tmp_path, burn_in_steps=10_000))) as process:
        process.wait_for(reached(tmp_path, "burn_in", 1))
        for flag in ("resume", "overwrite"):
            with pytest.raises(acclimate.InputError, match="in use by another process"):
                acclimate.adapt(**options(scenes, tmp_path, burn_in_steps=10_000, **{flag: True}))


@pytest.fixture
def copied(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def test_a_run_is_replaced_only_when_asked(scenes, finished, copied):
    (copied / "notes.txt").write_text("mine")
    with pytest.raises(acclimate.InputError, match="already holds a run"):
        acclimate.adapt(**options(scenes, copied, seed=1))
    with pytest.raises(acclimate.InputError, match=r"missing\.json"):
        acclimate.adapt(**options(scenes, copied, source=scenes / "missing.json", overwrite=True))
    with pytest.raises(acclimate.InputError, match="would delete the --model"):
        acclimate.adapt(**options(scenes, copied, model=copied, weights=None, overwrite=True))
    assert same_weights(copied, finished)
    acclimate.adapt(**options(scenes, copied, seed=1, overwrite=True))
    assert not same_weights(copied, finished)
    assert len(log_of(copied)) == 4
    assert (copied / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"seed": 5}, "seed was 0 and is now 5"),
        ({"method": "mean-teacher"}, r"method was aldi\+\+ and is now mean-teacher"),
        ({"set": {"augment.flip": False}}, "augment.flip was True"),
    ],
)
def test_changed_settings_are_refused_by_name(scenes, copied, change, words):
    with pytest.raises(acclimate.InputError, match=words):
        acclimate.adapt(**options(scenes, copied, resume=True, **change))


def test_files_that_are_not_a_runs_are_never_replaced(scenes, tmp_path):
    (tmp_path / "config.yaml").write_text("learning_rate: 1")
    with pytest.raises(acclimate.InputError, match="not from a run"):
        acclimate.adapt(**options(scenes, tmp_path, overwrite=True))
    assert [file.name for file in tmp_path.iterdir()] == ["config.yaml"]


def test_a_signal_during_a_stages_last_save_waits_for_it(scenes, finished, tmp_path, monkeypatch):
    save = torch.save
    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", lambda *given: (signal.raise_signal(signal.SIGINT), save(*given)))
        with pytest.raises(KeyboardInterrupt, match="saved at the end of burn_in"):
            acclimate.adapt(**options(scenes, tmp_path))
    acclimate.adapt(out=tmp_path, resume=True)
    assert same_weights(tmp_path, finished)


def test_an_edited_config_file_is_refused(copied):
    (copied / "config.yaml").write_text((copied / "config.yaml").read_text().replace("seed: 0", "seed: 3"))
    with pytest.raises(acclimate.InputError, match=r"seed was 0 and is now 3 in .*config\.yaml"):
        acclimate.adapt(out=copied, resume=True)


def test_data_may_move_but_not_change(scenes, copied, tmp_path):
    moved = shutil.copytree(scenes, tmp_path / "moved")
    assert acclimate.adapt(**options(moved, copied, resume=True)).delivered.step == 2
    shutil.copy(moved / "test" / "0000.png", moved / "target" / "0001.png")
    with pytest.raises(acclimate.InputError, match=r"--target .* have changed"):
        acclimate.adapt(**options(moved, copied, resume=True))
