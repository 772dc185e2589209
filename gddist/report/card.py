"""A run in a notebook: its verdict and its curve, with no script."""

import numpy as np

from gddist.report.log import Log
from gddist.report.page import template
from gddist.runs.cost_log import read_costs
from gddist.runs.status import read_summary
from gddist.runs.store import RunFolder


def render_card(folder: RunFolder) -> str:
    costs, summary = read_costs(folder, read_summary(folder))
    log = Log(costs, summary)
    curve = log.curve(log.chosen)
    x, y = np.array([curve["iteration"], curve["cost"]], float)
    x, y = x[np.isfinite(y)], y[np.isfinite(y)]
    plot = None
    if len(y) > 1:
        heights = (y.max() - y) / (np.ptp(y) or 1)
        points = " ".join(f"{across:.4f},{down:.4f}" for across, down in zip(x / x[-1], heights, strict=True))
        plot = {"points": points, "high": float(y.max()), "low": float(y.min()), "last": int(x[-1])}
    return template("card.html").render(run=summary, plot=plot)
