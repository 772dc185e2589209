"""How far a model of a dirty table is from an optimum that is worked out independently."""

import itertools
from fractions import Fraction

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.sparse.linalg
from reference import SETTINGS, row_loss

LONG = np.longdouble


def exact_product(x, beta):
    """x @ beta, in which huge values may cancel."""
    product = x.astype(LONG) @ beta
    for row in np.flatnonzero(((abs(x) > 1e15).sum(axis=1) > 1) & (abs(beta).max() < 1e100)):
        for c, column in enumerate(beta.T):
            terms = (Fraction(v) * Fraction(*b.as_integer_ratio()) for v, b in zip(x[row], column, strict=True))
            product[row, c] = float(sum(terms))
    return product


def extreme_rows(x):
    """The sets of rows that may hold Newton's method back: each column's, and all of them."""
    extreme = abs(x) > 900 * np.quantile(abs(x), 0.9, axis=0).clip(1)
    return [np.array(rows) for rows in {tuple(rows) for rows in (*extreme.T, extreme.any(axis=1))}]


def descend(cost, step_at, point):
    """Takes steps, shortened as needed, until they gain nothing."""
    now = cost(point)
    for _ in range(150):
        if (step := step_at(point)) is None:
            break
        length = next((t for t in 0.25 ** np.arange(25) if cost(point + t * step) < now), 0)
        before, point = now, point + length * step
        if not before - (now := cost(point)) > 1e-15 * now:
            break
    return point


class Judge:
    """The cost in long doubles. Wild rows are drawn in to where a model still can't reach them."""

    def __init__(self, table):
        frame, self.table = table.frame, table
        self.features = frame.drop(columns=["y", *table.settings.values()])
        self.setting = next(iter(SETTINGS.get(table.loss, {}).values()), None)
        self.y, self.offset = frame.y.to_numpy(LONG), np.asarray(frame.get("o", 0 * frame.y), LONG)
        self.wild = np.zeros(len(frame), bool) if table.wild is None else table.wild
        self.y, self.offset = (np.where(self.wild, v.clip(-1000, 1000), v) for v in (self.y, self.offset))
        weight = np.asarray(frame.get("w", np.ones(len(frame))), LONG)
        self.share, self.classes = weight / weight.sum(), 3 if table.loss == "multinomial" else 1

    def terms(self, eta):
        """Each row's loss, slope (rows, classes) and curvature (rows, classes, classes)."""
        loss, y = self.table.loss, self.y
        if loss in ("logistic", "multinomial"):
            eta = eta if self.classes > 1 else np.c_[0 * eta, eta + self.offset[:, None]]
            own = np.eye(eta.shape[1], dtype=bool)[y.astype(int)]
            odds = np.exp(eta - eta.max(axis=1, keepdims=True))
            p = odds / odds.sum(axis=1, keepdims=True)
            others = p @ (1 - np.eye(p.shape[1]))
            curvature = np.where(np.eye(p.shape[1]), (p * others)[:, None], -p[:, None] * p[:, :, None])
            value, last = np.log(odds.sum(axis=1)) + (eta.max(axis=1) - eta[own]), slice(-self.classes, None)
            return value, np.where(own, -others, p)[:, last], curvature[:, last, last]
        eta = eta[:, 0] + self.offset
        if loss == "poisson":
            value, slope = y * (np.log(np.where(y > 0, y, 1)) - eta - 1) + np.exp(eta), np.exp(eta) - y
        elif loss == "tweedie":
            a, b = 1 - self.setting, 2 - self.setting
            falling, rising = y * np.exp(np.where(y > 0, a * eta, 0)), np.exp(b * eta)
            value, slope = y**b / (a * b) - falling / a + rising / b, rising - falling
        else:
            value, slope = row_loss(loss, y, eta, self.setting)
        curvature = {
            "poisson": lambda: np.exp(eta),
            "gamma": lambda: y * np.exp(-eta),
            "tweedie": lambda: b * rising - a * falling,
            "huber": lambda: np.where(abs(eta - y) <= self.setting, 1, 1e-6),
        }.get(loss, lambda: np.ones(len(y)))()
        return value, slope[:, None], curvature[:, None, None]

    def cost(self, eta):
        return np.nan_to_num(self.share @ self.terms(eta)[0], nan=np.inf)

    def predictors(self, model):
        def numbers(value):
            return np.array(list(value.values()) if self.classes > 1 else [value], LONG)

        coefficients, plain = model.coefficients, self.features.drop(columns="level", errors="ignore")
        eta = exact_product(plain.to_numpy(float), np.array([numbers(coefficients[name]) for name in plain]))
        if "level" in self.features:
            eta += np.array([numbers(coefficients[f"level={level}"]) for level in self.features.level])
        return eta + numbers(model.intercept)

    def best_cost(self, eta):
        """`eta` are the model's own predictors, which give Newton's method one of its starts."""
        columns = self.features.to_numpy(float) if self.table.columns is None else self.table.columns
        x = np.c_[np.ones(len(columns)), columns - np.median(columns, axis=0)]
        if self.table.loss in ("absolute", "quantile"):
            return self._linear_program(x)
        # Extreme rows can hold Newton's method back, so it also starts from the optimum without some or all of them.
        starts = [eta, *(self._newton(x, np.zeros(eta.shape, LONG), self.share * ~rows) for rows in extreme_rows(x))]
        return min(self.cost(self._newton(x, start, self.share)) for start in starts)

    def _newton(self, x, eta, share):
        kept, x, free = share > 0, x.astype(LONG), slice(self.classes > 1, None)

        def cost(eta):
            return np.nan_to_num(share[kept] @ self.terms(eta)[0][kept], nan=np.inf)

        def step_at(eta):
            _, slope, curvature = (part[kept] for part in self.terms(eta))
            weighted = x[kept] * share[kept, None]
            gradient = (weighted.T @ slope[:, free]).ravel()
            hessian = np.einsum("ij,ik,iab->jakb", weighted, x[kept], curvature[:, free, free]).reshape(
                len(gradient), -1
            )
            scale = np.sqrt(hessian.diagonal()).clip(1e-150)
            unit, pull = (hessian / scale / scale[:, None]).astype(float), (gradient / scale).astype(float)
            if not (np.isfinite(unit).all() and np.isfinite(pull).all()):
                return None
            step = np.zeros((x.shape[1], self.classes), LONG)
            step[:, free] = (np.linalg.solve(unit + 1e-15 * np.eye(len(unit)), pull) / scale).reshape(len(step), -1)
            return -x @ step

        return descend(cost, step_at, eta)

    def _linear_program(self, x):
        low, high = (-1, 1) if self.table.loss == "absolute" else (-self.setting, 1 - self.setting)
        x, y = x / abs(x).max(axis=0), (self.y - self.offset).astype(float)
        found = scipy.optimize.linprog(y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=(low, high))
        return self.cost((x @ found.eqlin.marginals)[:, None])

    def gap(self, model):
        """As a share of the cost on the rows that a model can affect."""
        eta = self.predictors(model)
        return float((self.cost(eta) - self.best_cost(eta)) / (self.share * ~self.wild @ self.terms(eta)[0]))


class PenalisedJudge(Judge):
    """For a few numbers and one class. Each Newton step tries every pattern of the coefficients' signs."""

    def __init__(self, table, l1, l2):
        super().__init__(table)
        features = self.features.to_numpy(float)
        self.x = np.c_[np.ones(len(features)), features]
        scales = np.r_[0, features.std(axis=0) if table.penalty["standardize"] else np.ones(features.shape[1])]
        self.l1, self.l2 = l1 * scales, l2 * scales**2
        self.signs = np.array(
            [(1, *rest) for rest in itertools.product([1, 0, -1][: 3 if l1 else 1], repeat=len(scales) - 1)]
        )
        # Steps are solved for on the well-conditioned columns, unless they must land on zeros.
        self.basis = np.eye(len(scales))
        self.basis[0, 1:] = -np.median(features, axis=0)
        if table.twins and not l1:
            first, second = (1 + self.features.columns.get_loc(name) for name in table.twins)
            self.basis[:, second] -= self.basis[:, first]
        self.columns = exact_product(self.x, self.basis)

    def _penalty(self, beta):
        return abs(beta) @ self.l1 + beta**2 @ self.l2 / 2

    def _cost(self, beta, kept):
        losses = self.terms(exact_product(self.x, beta[:, None]))[0]
        return np.nan_to_num(self.share[kept] @ losses[kept] + self._penalty(beta), nan=np.inf)

    def _step(self, beta, kept):
        _, slope, curvature = (part[kept] for part in self.terms(exact_product(self.x, beta[:, None])))
        basis, x, share = self.basis, self.columns[kept], self.share[kept]
        gradient = (share * slope[:, 0]) @ x + (self.l2 * beta) @ basis
        hessian = (x.T * share * curvature[:, 0, 0]) @ x + (basis.T * self.l2) @ basis
        scale, free = np.sqrt(hessian.diagonal()).clip(1e-150), self.signs != 0
        to_zero = np.where(free, 0, -beta)
        pulls = (gradient + self.signs * self.l1 + to_zero @ hessian) / scale * free
        unit = hessian / scale / scale[:, None] * free[:, None] * free[:, :, None]
        unit = (unit + np.eye(len(beta)) * np.where(free, 1e-15, 1)[:, None]).astype(float)
        if not (np.isfinite(unit).all() and np.isfinite(pulls.astype(float)).all()):
            return None
        steps = to_zero - np.linalg.solve(unit, pulls.astype(float)[..., None])[..., 0] / scale
        model = steps @ gradient + ((steps @ hessian) * steps).sum(axis=1) / 2 + abs(beta + steps) @ self.l1
        return basis @ steps[model.argmin()]

    def _optimum(self, beta, kept):
        return descend(lambda b: self._cost(b, kept), lambda b: self._step(b, kept), beta)

    def gap(self, model):
        beta = np.array([model.intercept, *(model.coefficients[name] for name in self.features)], LONG)
        every = np.ones(len(self.x), bool)
        starts = [beta, *(self._optimum(0 * beta, ~rows) for rows in extreme_rows(self.columns))]
        best = min(self._cost(self._optimum(start, every), every) for start in starts)
        return float(1 - best / self._cost(beta, every))


class WideJudge(Judge):
    """Sparse Newton steps from the model, with `x0` replaced by what the categories leave unexplained of it."""

    def gap(self, model):
        table, frame, coefficients = self.table, self.features, model.coefficients
        levels = [(name, *np.unique(frame[name], return_inverse=True)) for name in table.explained]
        names = ["x0", "x1", *(f"{name}={level}" for name, found, _ in levels for level in found)]
        beta = np.array([model.intercept, *(coefficients[name] for name in names)], LONG)
        rows = np.arange(len(frame))
        indicators = [scipy.sparse.csr_array((np.ones(len(rows)), (rows, codes))) for _, _, codes in levels]
        x = scipy.sparse.hstack([np.c_[np.ones(len(rows)), frame.x0, frame.x1], *indicators], "csr").astype(LONG)
        basis = scipy.sparse.eye_array(len(beta), format="lil")
        basis[3:, [1]] = -np.concatenate([table.explained[name][found.astype(int)] for name, found, _ in levels])[
            :, None
        ]
        columns, basis = (x @ basis.tocsr()).astype(float), basis.tocsr()
        l2 = table.penalty.get("l2", 0) * np.r_[0, frame.x0.var(ddof=0), frame.x1.var(ddof=0), np.ones(len(beta) - 3)]

        def cost(beta):
            return self.cost((x @ beta)[:, None]) + l2 @ beta**2 / 2

        def step_at(beta):
            _, slope, curvature = (self.share * part.ravel() for part in self.terms((x @ beta)[:, None]))
            gradient = (columns.T @ slope + basis.T @ (l2 * beta)).astype(float)
            hessian = (columns.T * curvature.astype(float)) @ columns + (basis.T * l2) @ basis
            hessian += scipy.sparse.diags_array(1e-12 * hessian.diagonal() + 1e-30)
            # The levels are eliminated before the numbers, and little fills in.
            order = np.r_[3 : len(beta), :3]
            factor = scipy.sparse.linalg.splu(hessian[order][:, order].tocsc(), "NATURAL", diag_pivot_thresh=0)
            return -basis[:, order] @ factor.solve(gradient[order])

        return float(1 - cost(descend(cost, step_at, beta)) / cost(beta))
