"""Independent answers: the cost as the docs state it, in plain NumPy, and SciPy's solvers."""

from dataclasses import dataclass, field

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.special import expit, logsumexp, softmax, xlogy

LOSSES = ["squared", "logistic", "multinomial", "poisson", "gamma", "tweedie", "huber", "absolute", "quantile"]
SETTINGS = {"tweedie": {"power": 1.3}, "huber": {"delta": 0.7}, "quantile": {"quantile": 0.8}}


def row_loss(loss, y, eta, setting):
    """Each row's value and slope."""
    error = eta - y if loss != "multinomial" else None
    if loss == "squared":
        return error**2 / 2, error
    if loss == "logistic":
        return np.logaddexp(0, eta) - y * eta, expit(eta) - y
    if loss == "multinomial":
        chosen = np.eye(eta.shape[1])[y.astype(int)]
        return logsumexp(eta, axis=1) - (eta * chosen).sum(axis=1), softmax(eta, axis=1) - chosen
    if loss == "poisson":
        return xlogy(y, y) - y * eta - y + np.exp(eta), np.exp(eta) - y
    if loss == "gamma":
        return eta - np.log(y) + y * np.exp(-eta) - 1, 1 - y * np.exp(-eta)
    if loss == "tweedie":
        a, b = 1 - setting, 2 - setting
        return y**b / (a * b) - y * np.exp(a * eta) / a + np.exp(b * eta) / b, np.exp(b * eta) - y * np.exp(a * eta)
    if loss == "huber":
        slope = np.clip(error, -setting, setting)
        return slope * (error - slope / 2), slope
    slope = np.sign(error) if loss == "absolute" else (error > 0) - setting
    return slope * error, slope


@dataclass
class Problem:
    """`x` has no column of ones. `scales` are what the penalty multiplies the raw coefficients by."""

    loss: str
    x: np.ndarray
    y: np.ndarray
    l1: float = 0
    l2: float = 0
    weight: np.ndarray = None
    offset: np.ndarray = 0
    scales: np.ndarray = None
    settings: dict = field(default_factory=dict)

    def __post_init__(self):
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        self.share = weight / weight.sum()
        self.centres = self.share @ self.x
        self.deviations = np.sqrt(self.share @ (self.x - self.centres) ** 2)
        self.scales = self.deviations if self.scales is None else self.scales
        self.setting = next(iter((self.settings or SETTINGS.get(self.loss, {})).values()), None)
        self.shape = (int(self.y.max()) + 1,) if self.loss == "multinomial" else ()

    def cost(self, intercept, coefficients):
        values, _ = row_loss(self.loss, self.y, intercept + self.x @ coefficients + self.offset, self.setting)
        penalised = coefficients.T * self.scales
        return self.share @ values + self.l2 / 2 * (penalised**2).sum() + self.l1 * np.abs(penalised).sum()

    def cost_of(self, model, names):
        """From a model's raw coefficients."""

        def numbers(value):
            return list(value.values()) if self.shape else value

        return self.cost(np.array(numbers(model.intercept)), np.array([numbers(model.coefficients[n]) for n in names]))

    def best_cost(self):
        if self.loss in ("absolute", "quantile"):
            return self._by_duality()
        z, per_unit = (self.x - self.centres) / self.deviations, self.scales / self.deviations
        size = int(np.prod(self.shape))

        def cost(point):
            """Each coefficient is the difference of two non-negative parts, which makes l1 smooth."""
            up, down = point[size:].reshape(2, -1, *self.shape)
            w = up - down
            values, slopes = row_loss(self.loss, self.y, point[:size] + z @ w + self.offset, self.setting)
            slopes = (slopes.T * self.share).T
            gradient, l1 = z.T @ slopes + self.l2 * (w.T * per_unit**2).T, (np.ones(w.shape).T * per_unit).T * self.l1
            value = self.share @ values + self.l2 / 2 * ((w.T * per_unit) ** 2).sum() + (l1 * (up + down)).sum()
            return value, np.r_[np.ravel(slopes.sum(axis=0)), (l1 + gradient).ravel(), (l1 - gradient).ravel()]

        bounds = [(None, None)] * size + [(0 if self.l1 else None, None)] * (2 * size * z.shape[1])
        return _minimum(cost, np.zeros(len(bounds)), bounds)

    def _by_duality(self):
        """A linear program. With l2, its dual is smooth in the rows' slopes, given one equality."""
        low, high = (-1, 1) if self.loss == "absolute" else (-self.setting, 1 - self.setting)
        z, y = (self.x - self.centres) / self.scales * self.share[:, None], (self.y - self.offset) * self.share
        if not self.l2:
            limits = np.full(2 * z.shape[1], self.l1 * len(y))
            options = {"A_eq": self.share[None] * len(y), "b_eq": [0], "bounds": (low, high)}
            return -scipy.optimize.linprog(y * len(y), np.r_[z.T, -z.T] * len(y), limits, **options).fun / len(y)

        def negative_dual(slopes, intercept):
            pull = z.T @ slopes
            excess = pull - np.clip(pull, -self.l1, self.l1)
            residuals = y - intercept * self.share
            return slopes @ residuals + excess @ excess / (2 * self.l2), residuals + z @ excess / self.l2

        def cost_at(intercept):
            return -_minimum(lambda s: negative_dual(s, intercept), np.zeros(len(y)), [(low, high)] * len(y))

        return scipy.optimize.minimize_scalar(cost_at, (self.y.min(), self.y.max()), tol=1e-7).fun


def _minimum(cost, start, bounds):
    options = {"ftol": 0, "gtol": 1e-13, "maxiter": 20_000, "maxfun": 50_000, "maxcor": 30}
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(4):  # it can stop early at a bound, and goes on when restarted
            found = scipy.optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
            start = found.x
    return found.fun
