import argparse
import functools
import importlib.metadata
import os
import tempfile
from pathlib import Path

from benchmarks import categories, inner, paths, real_tables, scale, service, streaming, verdicts
from benchmarks.processes import FITS, Bench

CASES = {case: functools.partial(Bench.fit, case=case) for case in FITS}
CASES |= {"path": Bench.path, "hashing": Bench.hashing, "predict": Bench.predict, "evaluate": Bench.evaluate}
CASES |= {"workers": Bench.workers, "python": Bench.python, "first-run": Bench.first_run}
CASES |= {"crossed": categories.crossed, "crossed-counts": categories.crossed_counts, "clicks": categories.clicks}
CASES |= {"lasso": paths.lasso, "lasso-folds": paths.lasso_folds, "folds": Bench.folds}
CASES |= {"wide-classes": paths.wide_classes, "sparse-l1": paths.sparse_l1, "real-tables": real_tables.real_tables}
CASES |= {"pass": inner.one_pass, "overhead": inner.overhead, "tiny": inner.tiny}
CASES |= {"sgd": streaming.sgd, "sgd-rows": streaming.rows_per_second, "memory": streaming.memory}
CASES |= {"sgd-clicks": streaming.clicks, "sgd-passes": streaming.three_passes, "sgd-workers": streaming.bytes_read}
CASES |= {"sweep": streaming.sweep, "verdicts": verdicts.verdicts}
CASES |= {"many-jobs": service.many_jobs, "checkpoints": service.checkpoints, "list": service.listing}
CASES |= {"rows": scale.rows, "cores": scale.cores, "cluster": scale.cluster, "floors": scale.floors}

parser = argparse.ArgumentParser("python -m benchmarks", description="Times gddist and its peers, and prints a table.")
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
parser.add_argument(
    "--data", type=Path, default=Path(__file__).parent / "work", help="where data sets are, or get written"
)
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()
if unknown := set(options.cases) - set(CASES):
    parser.error(f"no such case: {', '.join(unknown)}")

packages = ("gddist", "distributed", "numba", "numpy", "pyarrow", "scikit-learn", "glum", "statsmodels", "scipy")
packages += ("dask-ml", "pyspark", "vowpalwabbit", "pyfixest", "lightgbm")
installed = {one.name.lower(): one.version for one in reversed(list(importlib.metadata.distributions()))}
print(f"{os.cpu_count()} cores;", ", ".join(f"{name} {installed[name]}" for name in packages if name in installed))
print("\n| Case | What | Time | Against the first | Peak memory | |\n| --- | --- | --- | --- | --- | --- |")
for case in options.cases or CASES:
    with tempfile.TemporaryDirectory() as work:
        CASES[case](Bench(options.data.absolute(), Path(work), options.repeats))
