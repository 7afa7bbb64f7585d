"""Statistics of feature vectors that come in batches: the Fréchet distance, and principal components."""

from dataclasses import dataclass

import torch
from torch import Tensor

_NOTHING = torch.empty(0)


@dataclass(frozen=True)
class Moments:
    """Of `count` vectors: their `mean` [D] and the sum [D, D] of their outer products about it, in float64."""

    count: int = 0
    mean: Tensor = _NOTHING
    scatter: Tensor = _NOTHING

    @classmethod
    def of(cls, vectors: Tensor) -> Moments:
        """`vectors` is [N, D]."""
        if len(vectors) == 0:
            return cls()
        mean = vectors.double().mean(0)
        centred = vectors - mean
        return cls(len(vectors), mean, centred.T @ centred)

    def __add__(self, other: Moments) -> Moments:
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        scatter = (self.scatter + other.scatter).addr_(gap, gap, alpha=self.count * other.count / count)
        return Moments(count, self.mean + gap * other.count / count, scatter)

    def covariance(self) -> Tensor:
        """Unbiased, so it takes two vectors or more."""
        return self.scatter / (self.count - 1)


def frechet_distance(first: Moments, second: Moments) -> float:
    """|m1 - m2|^2 + tr(S1 + S2 - 2 (S1 S2)^(1/2)), between Gaussians of these moments. S1 and S2 may be singular."""
    one, other = first.covariance(), second.covariance()
    # The singular values of this product are the eigenvalues of (S1 S2)^(1/2), but never complex.
    shared = torch.linalg.svdvals(_factor(one).T @ _factor(other)).sum()
    return max(0.0, float((first.mean - second.mean).square().sum() + one.trace() + other.trace() - 2 * shared))


def _factor(covariance: Tensor) -> Tensor:
    """F [D, D] such that F F^T is the covariance."""
    variances, axes = torch.linalg.eigh(covariance)
    return axes * variances.clamp(min=0).sqrt()


@dataclass(frozen=True)
class Plane:
    """The two principal `axes` [D, 2] through `centre` [D], and the share of all variance that lies along each."""

    centre: Tensor
    axes: Tensor
    shares: tuple[float, float]

    @classmethod
    def fit(cls, moments: Moments) -> Plane:
        variances, axes = torch.linalg.eigh(moments.scatter)
        variances, axes = variances.flip(0).clamp(min=0), axes.flip(1)[:, :2]
        first, second = (variances[:2] / variances.sum()).nan_to_num().tolist()
        # An eigenvector's sign is arbitrary, and would mirror the plot from one machine to the next.
        return cls(moments.mean, axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign(), (first, second))

    def project(self, vectors: Tensor) -> Tensor:
        """From [N, D] to [N, 2]."""
        return (vectors.to(self.centre) - self.centre) @ self.axes
