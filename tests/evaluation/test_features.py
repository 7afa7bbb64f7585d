import numpy as np
import pytest
import scipy.linalg
import torch

from acclimate.evaluation.features import Moments, Plane, frechet_distance


def cloud(count, width, seed):
    random = np.random.default_rng(seed)
    return torch.from_numpy(random.normal(size=(count, width)) @ random.normal(size=(width, width)) + seed)


def test_moments_of_parts_are_those_of_the_whole_even_far_from_zero():
    vectors = (cloud(50, 4, 0) + 1e5).float()
    moments = sum(map(Moments.of, vectors.split([0, 1, 30, 0, 19])), Moments())
    assert moments.count == 50
    np.testing.assert_allclose(moments.mean, vectors.double().mean(0), rtol=1e-12)
    np.testing.assert_allclose(moments.covariance(), np.cov(vectors.double().T), rtol=1e-8)


def test_the_distance_follows_its_definition():
    a, b = cloud(40, 6, 1), cloud(70, 6, 2)
    one, other = np.cov(a.T), np.cov(b.T)
    expected = (a.mean(0) - b.mean(0)).square().sum() + np.trace(one + other - 2 * scipy.linalg.sqrtm(one @ other))
    assert frechet_distance(Moments.of(a), Moments.of(b)) == pytest.approx(float(expected.real))


def test_with_fewer_vectors_than_dimensions_a_shift_costs_its_square():
    vectors = cloud(5, 32, 0)
    assert frechet_distance(Moments.of(vectors), Moments.of(vectors)) == pytest.approx(0, abs=1e-6)
    assert frechet_distance(Moments.of(vectors), Moments.of(vectors + 0.5)) == pytest.approx(32 * 0.25)


def test_the_plane_is_that_of_the_largest_singular_values():
    vectors = cloud(60, 5, 3)
    left, values, _ = np.linalg.svd((vectors - vectors.mean(0)).numpy(), full_matrices=False)
    plane = Plane.fit(Moments.of(vectors))
    np.testing.assert_allclose(plane.shares, values[:2] ** 2 / (values**2).sum())
    np.testing.assert_allclose(plane.project(vectors).abs(), np.abs(left[:, :2] * values[:2]), atol=1e-9)


def test_vectors_that_are_all_alike_explain_nothing():
    assert Plane.fit(Moments.of(torch.ones(3, 4))).shares == (0, 0)
