"""A LocalCluster's processes, and how partitions are placed and summed."""

import functools
import json
import operator
import subprocess
import sys

import numpy as np
import psutil
import pytest
from samples import job, pieces, table, with_categories

from gddist.execution.connect import open_connection
from gddist.execution.dask.messages import FAN_OUT, Call, branches, gathered
from gddist.execution.dask.placement import place_partitions
from gddist.options.sections import Cluster


def test_nothing_listens_beyond_loopback_and_processes_use_tls():
    with open_connection(Cluster(workers=2)) as connection:
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        hosts = {c.laddr.ip for process in family for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
        addresses = [connection.client.scheduler.address, *connection.client.nthreads()]
    assert hosts == {"127.0.0.1"}
    assert {address.partition(":")[0] for address in addresses} == {"tls"}


def test_worker_processes_from_a_script_with_no_main_guard(fit, folder, tmp_path):
    data = folder(pieces(with_categories(table("logistic", rows=3000), zone=9), 5))
    settings = {"bins": {"x0": 4}, "validation": 0.2, "standard_errors": True}
    spread = job(str(data), "logistic", str(tmp_path / "runs"), workers=3, **settings)
    (tmp_path / "script.py").write_text(f"import gddist, json\nprint(json.dumps(gddist.submit({spread!r}).summary))")
    summary = json.loads(subprocess.check_output([sys.executable, tmp_path / "script.py"]))
    assert summary["workers"] == 3
    assert summary["validation_metrics"] == pytest.approx(
        fit(data, "logistic", **settings).summary["validation_metrics"]
    )


def relayed(call, values):
    """What a worker would answer. Each request here is just a list of partitions."""
    own = {(partition, partition + 1): values[partition].copy() for partition in call.requests[0]}
    return gathered([own, *(relayed(branch, values) for branch in branches(call, 1))], call.tree)


@pytest.mark.parametrize("seed", range(30))
def test_a_sum_has_the_same_bits_wherever_the_partitions_are(seed):
    rng = np.random.default_rng(seed)
    workers, stride = int(rng.integers(1, 200)), int(rng.integers(1, 6))
    partitions = workers * stride
    values, totals = rng.normal(size=(partitions, 5)) * 10.0 ** rng.integers(-8, 8, (partitions, 1)), []
    for holders in (np.arange(partitions) // stride, rng.integers(0, workers, partitions), np.zeros(partitions)):
        calls = branches(
            Call(b"", [np.flatnonzero(holders == one) for one in np.unique(holders)], (partitions, stride))
        )
        answers = [relayed(call, values) for call in calls]
        assert len(calls) <= FAN_OUT
        assert totals or all(len(answer) == 1 for answer in answers)  # undisturbed, a branch sends one array
        totals.append(gathered(answers, (partitions, stride))[0, partitions].tolist())
    assert totals[0] == totals[1] == totals[2]
    assert totals[0] == pytest.approx(functools.reduce(operator.add, values), abs=1e-5)


def test_a_lost_workers_partitions_are_divided_and_a_new_worker_takes_them():
    partitions, workers = [1] * 12, dict.fromkeys("abcd", 3)
    first = place_partitions(partitions, [None] * 12, workers)
    assert "".join(first) == "aaabbbcccddd"
    assert place_partitions(partitions, first, workers | {"idle": 3}) == first
    del workers["b"]
    spread = place_partitions(partitions, first, workers)
    assert (sorted(spread[3:6]), spread[:3] + spread[6:]) == (list("acd"), first[:3] + first[6:])
    joined = place_partitions(partitions, spread, workers | {"e": 3})
    assert [joined.count(worker) for worker in "acde"] == [3] * 4
    assert sum(old != new for old, new in zip(spread, joined, strict=True)) == 3
