"""Turns the `state.json` of a format 1 checkpoint into today's, as plain JSON, before any array is read.

A migrated run goes on from its models and its cost log, though not by the steps that its own release would have taken.
The states of descents, reference optima, gd and textbook sgd are stored as they were in format 1.
"""

from typing import Any


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    data, objective, sgd_rounds = state["passes"]
    return {
        "passes": {"data": data, "objective": objective, "sgd_rounds": sgd_rounds},
        "hessian_cache": {"last": None, "l1_needs_basis": True},
        "reference_optima": state["referees"],
        "candidates": [_candidate(entry) for entry in state["entries"]],
    }


def _candidate(entry: dict[str, Any]) -> dict[str, Any]:
    method = entry["method"]
    if entry["rate"] is None:  # a quasi-Newton method, which keeps only its point and smoothing width
        now = method["now"]["value"]
        method = {"restart_at": {"$": "tuple", "value": [now["theta"], now["width"]]}}
    elif "kept" in method:  # sgd, which keeps only its model if it now adapts its steps
        method = method | {"restart_at": entry["candidate"]["last"]["value"]["theta"]}
    return {"penalty": entry["problem"], "rate": entry["rate"], "descent": entry["candidate"], "method": method}
