"""How often the verdict is right, and its advice works, on seeded runs whose truth is worked out independently."""

import json
from collections import Counter

import numpy as np
from reference import Problem, row_loss
from samples import arrays, job, table, write

import gddist
from benchmarks import dirty

LOSSES = ["squared", "logistic", "poisson", "gamma", "tweedie", "huber"]
REPORTED_SEEDS = range(10_000, 10_400)  # the rules were tuned on seeds below 10,000
DIRTY_SEEDS = range(21_000, 22_000)


class Truth:
    """The problem in the job's own coordinates, in plain NumPy."""

    def __init__(self, loss, frame, standardize, l2):
        self.names, x, self.y = arrays(frame)
        self.problem = Problem(loss, x, self.y, l2=l2, scales=None if standardize else np.ones(x.shape[1]))
        self.x = np.c_[np.ones(len(x)), (x - x.mean(axis=0)) / x.std(axis=0) if standardize else x]
        self.l2 = l2 * (np.arange(self.x.shape[1]) > 0)
        self.best = self.problem.best_cost()
        self.optimum = np.zeros(len(self.l2))
        for _ in range(60):
            step = np.linalg.solve(self.hessian(self.optimum), self.cost(self.optimum)[1])
            self.optimum -= min((size * step for size in (1, 0.3, 0.1)), key=lambda s: self.cost(self.optimum - s)[0])
        self.best = min(self.best, self.cost(self.optimum)[0])
        self.limit = 2 / np.linalg.eigvalsh(self.hessian(self.optimum))[-1]

    def terms(self, eta):
        return row_loss(self.problem.loss, self.y, eta, self.problem.setting)

    def cost(self, theta):
        values, slopes = self.terms(self.x @ theta)
        return values.mean() + self.l2 @ theta**2 / 2, slopes @ self.x / len(slopes) + self.l2 * theta

    def curvatures(self, theta):
        return (self.terms(self.x @ theta + 1e-6)[1] - self.terms(self.x @ theta - 1e-6)[1]) / 2e-6

    def hessian(self, theta):
        return self.x.T * self.curvatures(theta) @ self.x / len(self.y) + np.diag(self.l2)

    def gap(self, run):
        return 1 - self.best / self.problem.cost_of(run.model, self.names)

    def tolerance(self, method):
        dispersion = 1 if self.problem.loss in ("logistic", "poisson") else 2 * self.best
        sampling_error = len(self.l2) * dispersion / (2 * len(self.y) * self.best)
        return np.clip(sampling_error, 1e-4, 1e-3) if method == "sgd" else 1e-10

    def descent(self, rates, momentum):
        theta, velocity, costs = np.zeros(len(self.l2)), 0, []
        for rate in [*rates, 0]:
            cost, gradient = self.cost(theta)
            costs.append(cost)
            velocity = momentum * velocity + gradient
            theta = theta - rate * velocity
        return np.array(costs)

    def verdict(self, run, settings):
        method, rate, momentum = settings["method"], settings.get("learning_rate"), settings.get("momentum", 0)
        gap = self.gap(run) if run.folder.has("model.json") else None
        if gap is not None and gap <= self.tolerance(method) * 1.001:
            return "converged"
        if method == "gd" and not isinstance(rate, str):
            costs = self.descent(
                [rate] * (3000 if self.problem.loss == "squared" else settings["max_iterations"]), momentum
            )
            if not costs.max() < 1e6 * costs[0]:
                return "diverged"
            return "oscillating" if rate > self.limit * (1 + momentum) else "slow"
        return self._sgd_verdict(run, settings, gap) if method == "sgd" else "slow"

    def _sgd_verdict(self, run, settings, gap):
        if gap is None:  # no model was written: right if a single step overshoots a typical row
            return "diverged" if settings["learning_rate"] * self.row_curvature() > 0.2 else "slow"
        log = run.costs[run.costs.candidate == run.summary["candidate"]]
        if (
            log.cost[1:].tail(max(len(log) // 2, 2)).median() > 2 * self.best
            and log.learning_rate.iloc[-1] * self.row_curvature() > 0.5
        ):
            return "oscillating"
        # Descent without noise, over the same distance. If it gets much nearer, noise is what held sgd back.
        travel = log.learning_rate[1:].sum() * len(self.y) * settings["max_passes"] / max(len(log) - 1, 1)
        theta, steps = np.zeros(len(self.l2)), 60
        for _ in range(steps):
            theta -= np.linalg.solve(self.hessian(theta) + np.eye(len(theta)) * steps / travel, self.cost(theta)[1])
        return "noisy" if self.cost(theta)[0] - self.best < (self.best / (1 - gap) - self.best) / 4 else "slow"

    def row_curvature(self):
        return np.mean(self.curvatures(self.optimum) * (self.x**2).sum(axis=1))


def draw(seed):
    rng = np.random.default_rng(seed)
    loss, method = (
        rng.choice(LOSSES).item(),
        rng.choice(["gd", "sgd", "lbfgs", "auto"], p=[0.55, 0.35, 0.05, 0.05]).item(),
    )
    frame = table(loss, 8000 if method == "sgd" else 800, int(rng.integers(2, 10)), seed, rng.choice([0, 0.6, 2, 10]))
    settings = {"method": method, "standardize": bool(rng.random() < 0.8), "l2": rng.choice([0, 0, 0.01]).item()}
    truth = Truth(loss, frame, settings["standardize"], settings["l2"])
    if method == "gd":
        settings |= {"momentum": rng.choice([0, 0, 0, 0.7]).item(), "max_iterations": int(rng.choice([50, 300, 1000]))}
        rate = truth.limit * 10 ** rng.choice([rng.uniform(-4, 1.5), rng.uniform(-0.7, 0.5)])
        settings["learning_rate"] = (
            rng.choice(["auto", "line_search"][: 2 - bool(settings["momentum"])]).item()
            if rng.random() < 0.1
            else float(rate)
        )
        settings |= {"cost_change": 1e-5} if rng.random() < 0.15 else {}
    elif method == "sgd":
        settings |= {"max_passes": int(rng.choice([3, 10])), "average": bool(rng.random() < 0.4)}
        settings |= {"schedule": rng.choice(["constant", "constant", "inverse", "inverse_sqrt"]).item()}
        settings["learning_rate"] = float(10 ** rng.uniform(-4.5, 1) / truth.row_curvature())
    else:
        settings["max_iterations"] = int(rng.choice([2, 5, 100]))
    return loss, frame, settings, truth


def measure(work, seeds=REPORTED_SEEDS, verbose=False):
    counts = Counter()
    for seed in seeds:
        with np.errstate(all="ignore"):
            loss, frame, settings, truth = draw(seed)
            given = job(write(work / "data", frame), loss, work / "runs", **settings)
            run = gddist.submit(given)
            summary, expected = run.summary, truth.verdict(run, settings)
        counts.update({"runs": 1, expected: 1, "right": summary["verdict"] == expected})
        counts["false converged"] += summary["verdict"] == "converged" != expected
        mended = True
        if summary["verdict"] != "converged":
            again = gddist.submit(given, [f"{key}={json.dumps(value)}" for key, value in summary["suggested"].items()])
            mended = (
                again.summary["verdict"] == "converged"
                and truth.gap(again) <= truth.tolerance(again.summary["method"]) * 1.001
            )
            counts.update(
                {"bad": 1, "mended": mended, "by method auto": mended and again.summary["method"] != summary["method"]}
            )
        if verbose and (summary["verdict"] != expected or not mended):
            print(
                seed,
                loss,
                settings,
                f"{summary['verdict']}, truly {expected}",
                summary["suggested"],
                "" if mended else again.summary["evidence"],
            )
    return counts


def verdicts(bench):
    counts = measure(bench.work)
    truths = ", ".join(f"{counts[name]} {name}" for name in ("converged", "slow", "diverged", "oscillating", "noisy"))
    right = f"{counts['right'] / counts['runs']:.1%} right, {counts['false converged']} falsely converged"
    mended = f"{counts['mended'] / counts['bad']:.1%} mended, {counts['by method auto']} by method auto"
    print(f"| verdicts | {counts['runs']} runs: {truths} | | | | {right} |")
    print(f"| verdicts | {counts['bad']} bad runs | | | | {mended} |")
    for kind, found in dirty.measure(bench.work, DIRTY_SEEDS).items():
        outcome = f"{found['converged']} converged, {found['false']} falsely"
        print(f"| verdicts | {found['runs']} runs: {kind.replace('_', ' ')} | | | | {outcome} |")
