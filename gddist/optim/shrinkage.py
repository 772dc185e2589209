"""Estimates a ridge strength for each term, as the variance of a random effect is estimated.

With the cost taken as quadratic, the marginal likelihood is greatest where

    strength = noise · degrees of freedom / Σ coefficient²

(Fellner and Schall). Iterating that is slow for a term that explains nothing. So each term solves it in one variable,
with its coefficients taken as independent, and a factor that makes the degrees of freedom right at the present one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gddist.core.arrays import Floats, Mask
from gddist.optim.base_hessian import BaseHessian, HeadAndDiagonal, base_hessian
from gddist.optim.factored import Factored
from gddist.optim.objective import Hessian

_LEAST_INDEPENDENCE = 0.02
_LEAST_STRENGTH = 1e-9  # of a coefficient's mean curvature
_PROBES, _MOST_INVERTED = 4, 1_000
_MOST_SWEEPS, _SWEEP_PRODUCTS = 20, 4e9
_SETTLED = 1e-3  # a change in the log of a strength
_LEAST_RESIDUAL_SHARE = 0.02  # of the rows
_CURVATURE_BINS_PER_E = 32


class ShrunkTerm(NamedTuple):
    coordinates: slice
    unit_ridge: Floats  # of each, at strength 1
    most_variance: float  # of its coefficients


class Quadratic(NamedTuple):
    """The mean loss near `theta`."""

    theta: Floats
    gradient: Floats
    hessian: Hessian
    noise: float  # the gradient's sampling variance, over the Hessian


def scaled(hessian: Hessian, factor: float) -> Hessian:
    groups = [
        group._replace(
            among_numbers=factor * group.among_numbers,
            with_numbers=factor * group.with_numbers,
            pair_sums=factor * group.pair_sums,
        )
        for group in hessian.groups
    ]
    return hessian._replace(matrix=factor * hessian.matrix, diagonal=factor * hessian.diagonal, groups=groups)


class Estimate(NamedTuple):
    strengths: Floats
    degrees: Floats  # of freedom, by term
    gain: float  # about how much lower the loss on new rows is than under the earlier strengths


class Shrinkage:
    def __init__(
        self, terms: Sequence[ShrunkTerm], fixed_ridge: Floats, frozen: Mask, shares: Floats, rows: float | None
    ) -> None:
        """`shares` are the objective's `ordinary_shares`.

        With `rows`, the noise is from so many residuals, which fitting has made too small.
        """
        self._shares = shares
        self._terms, self._fixed_ridge, self._frozen, self._rows = terms, fixed_ridge, frozen, rows
        self._others = int((~frozen).sum()) - sum(len(term.unit_ridge) for term in terms)

    def ridge(self, strengths: Floats) -> Floats:
        """By coordinate."""
        ridge = self._fixed_ridge.copy()
        for term, strength in zip(self._terms, strengths, strict=True):
            ridge[term.coordinates] = strength * term.unit_ridge
        return ridge

    def first_estimate(self, loss: Quadratic) -> Estimate:
        """Each term's strength, as if it were the only one."""
        alone = [_OneTerm(term, loss, loss.theta, None) for term in self._terms]
        strengths = np.array([one.best(loss.noise, 1.0) for one in alone])
        return Estimate(strengths, np.array(list(map(_OneTerm.degrees, alone, strengths))), math.inf)

    def update(self, strengths: Floats, loss: Quadratic) -> Estimate:
        """A whole Hessian gives the coefficients under any strengths, so it is swept until they settle."""
        hessian, first = loss.hessian, strengths
        sweeps = min(int(_SWEEP_PRODUCTS / len(loss.theta) ** 3), _MOST_SWEEPS) if hessian.complete else 1
        for _ in range(max(sweeps, 1)):
            ridge, before = self.ridge(strengths), strengths
            base, theta = base_hessian(hessian, ridge, self._frozen, self._shares), loss.theta
            if hessian.complete:
                theta = theta - base.solve(loss.gradient + ridge * theta)
            alone = [
                _OneTerm(term, loss, theta, strength if hessian.complete else None)
                for term, strength in zip(self._terms, strengths, strict=True)
            ]
            most = np.array([one.degrees(strength) for one, strength in zip(alone, strengths, strict=True)])
            independence = np.clip(self._degrees(base, ridge) / np.maximum(most, 1e-300), _LEAST_INDEPENDENCE, 1)
            noise = loss.noise / self._residual_share(float(independence @ most))
            strengths = np.array([one.best(noise, share) for one, share in zip(alone, independence, strict=True)])
            if np.abs(np.log(strengths / before)).max() < _SETTLED:
                break
        degrees = independence * [one.degrees(strength) for one, strength in zip(alone, strengths, strict=True)]
        return Estimate(strengths, degrees, noise * sum(map(_OneTerm.regret, alone, first, strengths)))

    def _residual_share(self, degrees: float) -> float:
        return max(1 - (degrees + self._others) / self._rows, _LEAST_RESIDUAL_SHARE) if self._rows else 1.0

    def _degrees(self, base: BaseHessian, ridge: Floats) -> Floats:
        """Each term's part of the trace of H (H + ridge)⁻¹: exact if H is small, else by Hutchinson's probes."""
        shrunk = np.zeros(len(ridge))
        if isinstance(base, HeadAndDiagonal) and base.complete and len(ridge) <= _MOST_INVERTED:
            shrunk[base.head] = ridge[base.head] * Factored(base.matrix).inverse_diagonal()
        else:
            roots, rng = np.sqrt(ridge), np.random.default_rng(0)
            for _ in range(_PROBES):
                probe = np.where(rng.integers(2, size=len(ridge), dtype=bool), roots, -roots)
                shrunk += probe * base.solve(probe) / _PROBES
        return np.array([(1 - shrunk[term.coordinates]).sum() for term in self._terms])


class _OneTerm:
    """A term's coefficients as independent estimates, given the other terms'. Like curvatures are pooled."""

    def __init__(self, term: ShrunkTerm, loss: Quadratic, theta: Floats, optimal_under: float | None) -> None:
        own = term.coordinates
        curvature = np.nan_to_num(loss.hessian.diagonal[own], posinf=0).clip(0)
        slope = loss.gradient[own] if optimal_under is None else -optimal_under * term.unit_ridge * theta[own]
        scores = (curvature * theta[own] - slope) ** 2 / term.unit_ridge  # squared slopes, were each coefficient 0
        curvature = curvature / term.unit_ridge
        self._least = max(loss.noise / term.most_variance, _LEAST_STRENGTH * float(curvature.mean()), 1e-100)
        bins = (_CURVATURE_BINS_PER_E * np.log(np.maximum(curvature, 1e-3 * self._least))).astype(np.intp)
        counts = np.bincount(bins := bins - bins.min())
        self._counts = counts[used := counts > 0]
        self._curvatures = np.bincount(bins, curvature)[used] / self._counts
        self._scores = np.bincount(bins, scores)[used]

    def degrees(self, strength: float) -> float:
        return float(self._counts @ (self._curvatures / (self._curvatures + strength)))

    def best(self, noise: float, independence: float) -> float:
        """The strength of greatest marginal likelihood. That may have several peaks, so all are looked at."""
        # That leaves under one degree of freedom. More would gain nothing, and make gd's stable rates tiny.
        most = max(float(self._counts @ self._curvatures), 2 * self._least)
        low, high = math.log(self._least), math.log(most)
        for _ in range(3):
            logs = np.linspace(low, high, 65)
            strengths = np.exp(logs)[:, None]
            explained = (self._scores / (self._curvatures + strengths)).sum(axis=1)
            complexity = np.log1p(self._curvatures / strengths) @ self._counts
            peak = len(logs) - 1 - int((explained - noise * independence * complexity)[::-1].argmax())
            low, high = logs[max(peak - 1, 0)], logs[min(peak + 1, len(logs) - 1)]
        return math.exp(logs[peak])

    def regret(self, strength: float, best: float) -> float:
        """What `strength` loses on new rows against the `best` one, per unit of noise."""
        curvatures = self._curvatures
        change = curvatures / (curvatures + strength) - curvatures / (curvatures + best)
        return float(self._counts @ (change**2 * (1 + curvatures / best))) / 2
