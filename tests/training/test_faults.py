"""Non-finite numbers and a full GPU, put into real runs."""

import math

import pytest
import torch
from tiny_runs import log_of, options, same_weights

import acclimate
from acclimate.objectives.method import Method
from acclimate.training.trainer import Trainer


def poison(monkeypatch, when, how):
    """Spoil `loss_class` at the adaptation steps in `when`. Returns the state around each step."""
    forward, step, spoil, states = Method.forward, Trainer.step, [False], []

    def spoiled_forward(method, objective, batch):
        terms = forward(method, objective, batch)
        if spoil[0] and "loss_class" in terms.losses:
            how(terms.losses)
        return terms

    def snapshot(trainer):
        moments = [value for state in trainer.learners[0].optimizer.state.values() for value in state.values()]
        tensors = [*trainer.method.student.parameters(), *trainer.method.teacher.model.parameters(), *moments]
        return torch.cat([tensor.detach().flatten() for tensor in tensors])

    def watched_step(trainer, batches):
        spoil[0] = trainer.stage == "adapt" and trainer.steps_done + 1 in when
        before, result = snapshot(trainer), step(trainer, batches)
        states.append((spoil[0], torch.equal(before, snapshot(trainer))))
        return result

    monkeypatch.setattr(Method, "forward", spoiled_forward)
    monkeypatch.setattr(Trainer, "step", watched_step)
    return states


def nan_loss(losses):
    losses["loss_class"] = losses["loss_class"] * math.nan


def infinite_gradient(losses):
    losses["loss_class"].register_hook(lambda gradient: gradient * math.inf)


@pytest.mark.parametrize("how", [nan_loss, infinite_gradient])
def test_a_bad_step_changes_nothing_and_the_run_goes_on(scenes, tmp_path, monkeypatch, how):
    states = poison(monkeypatch, {2}, how)
    assert "1 of 5 steps were skipped" in acclimate.adapt(**options(scenes, tmp_path, steps=3)).text()
    assert all(spoiled == unchanged for spoiled, unchanged in states)
    assert [entry.get("skipped", False) for entry in log_of(tmp_path)] == [False, False, False, True, False]
    assert "NaN" not in (tmp_path / "log.jsonl").read_text()


def test_a_lasting_fault_stops_with_the_step_the_term_and_a_remedy(scenes, tmp_path, monkeypatch):
    poison(monkeypatch, range(2, 100), nan_loss)
    with pytest.raises(acclimate.AcclimateError, match=r"adapt step 11: loss_class is not finite.*learning_rate="):
        acclimate.adapt(**options(scenes, tmp_path, steps=50))
    assert not (tmp_path / "model.safetensors").exists()


def test_a_run_that_really_diverges_delivers_nothing(scenes, tmp_path):
    with pytest.raises(acclimate.AcclimateError, match="not finite"):
        acclimate.adapt(**options(scenes, tmp_path, {"optimizer.learning_rate": 1e12}, burn_in_steps=6))
    assert not (tmp_path / "model.safetensors").exists()


def limit_memory(monkeypatch, images):
    forward = Method.forward

    def limited(method, objective, batch):
        # The target comes second, so the source's gradients are there already and must be thrown away.
        if objective.domain == "target" and len(batch) > images:
            raise torch.OutOfMemoryError
        return forward(method, objective, batch)

    monkeypatch.setattr(Method, "forward", limited)


def test_out_of_memory_halves_the_micro_batch_and_keeps_the_batch(scenes, tmp_path, monkeypatch):
    acclimate.adapt(**options(scenes, tmp_path / "small", {"micro_batch_size": 1}, batch_size=8, burn_in_steps=0))
    limit_memory(monkeypatch, 1)
    acclimate.adapt(**options(scenes, tmp_path / "halved", {"micro_batch_size": 4}, batch_size=8, burn_in_steps=0))
    assert same_weights(tmp_path / "halved", tmp_path / "small")


def test_an_image_that_never_fits_is_a_clear_error(scenes, tmp_path, monkeypatch):
    limit_memory(monkeypatch, 0)
    with pytest.raises(acclimate.AcclimateError, match="Lower --image-size"):
        acclimate.adapt(**options(scenes, tmp_path))
