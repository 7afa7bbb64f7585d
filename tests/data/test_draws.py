"""The stateless draws are uniform, independent, and a function of their arguments alone."""

import pytest
import torch

from acclimate.data.draws import random_bits, uniform

COUNT = 100_000
# Consecutive seeds and counters are the hardest case for a hash.
SEEDS = torch.arange(COUNT)


def assert_even(cells, count):
    """A chi-squared test, at four deviations on either side."""
    expected = cells.numel() / count
    statistic = ((cells.flatten().bincount(minlength=count) - expected) ** 2 / expected).sum()
    assert abs(statistic - (count - 1)) < 4 * (2 * (count - 1)) ** 0.5


def assert_independent(first, second):
    assert_even((first * 16).long() * 16 + (second * 16).long(), 256)


@pytest.mark.parametrize(("seeds", "counters"), [(1, COUNT), (COUNT, 1), (300, 300)])
def test_uniform(seeds, counters):
    draws = uniform(SEEDS[:seeds], "a", counters)
    assert draws.shape == (seeds, counters) and draws.dtype == torch.float32
    assert draws.min() >= 0 and draws.max() < 1
    assert_even((draws * 200).long(), 200)


@pytest.mark.parametrize("shift", [0, 8, 16, 24])
def test_every_byte_is_uniform(shift):
    bits = random_bits(SEEDS[:1], "a", COUNT)
    assert bits.min() >= 0 and bits.max() < 2**32
    assert_even((bits >> shift) & 255, 256)


@pytest.mark.parametrize("lag", [1, 2, 3, 64, 1024])
def test_counters_are_independent(lag):
    along = uniform(SEEDS[:1], "a", COUNT)[0]
    assert_independent(along[:-lag], along[lag:])
    assert_independent(*uniform(SEEDS, "a", torch.tensor([0, lag]).expand(COUNT, 2)).T)


def test_seeds_are_independent():
    assert_independent(*uniform(SEEDS[:2], "a", COUNT))
    assert_independent(*uniform(SEEDS, "a", 1).view(-1, 2).T)


def test_purposes_are_independent():
    assert_independent(uniform(SEEDS, "erase place 0", 1), uniform(SEEDS, "erase place 1", 1))
    assert_independent(uniform(SEEDS[:1], "jitter", COUNT), uniform(SEEDS[:1], "blur", COUNT))


def test_a_draw_depends_on_its_own_seed_and_counter_alone():
    seeds, counters = torch.tensor([0, 2**32 - 1, 77]), torch.tensor([[9, 0], [4, 4], [1, 49]])
    everything = uniform(seeds, "a", 50)
    assert torch.equal(uniform(seeds[1:], "a", 7), everything[1:, :7])
    assert torch.equal(uniform(seeds, "a", counters), everything.gather(1, counters))
    assert seeds.tolist() == [0, 2**32 - 1, 77] and counters.tolist() == [[9, 0], [4, 4], [1, 49]]
