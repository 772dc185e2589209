"""The specialists for large categories, each as a user's script: python category_peers.py PEER JOB.json OUT.npz."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq


def pyfixest(job):
    """Its LSMR demeaner is many times faster here than its default."""
    import pyfixest

    frame, ids = pq.read_table(job["data"]["path"]).to_pandas(), job["data"]["categorical"]
    formula = f"y ~ {' + '.join(frame.filter(regex='^x'))} | {' + '.join(ids)}"
    settings = {"demeaner": pyfixest.LsmrDemeaner(), "vcov": "iid", "copy_data": False, "store_data": False}
    if job["model"]["loss"] == "squared":
        y = frame.y.to_numpy()
        return {"y": y, "eta": y - pyfixest.feols(formula, frame, fixef_rm="none", **settings).resid()}
    fitted = pyfixest.fepois(formula, frame, fixef_rm="none", **settings)
    kept = frame.y.to_numpy(float)[frame.groupby("customer").y.transform("sum") > 0]
    return {"y": kept, "eta": np.ravel(fitted.predict(type="link"))}


def lightgbm(job):
    """Native categories, and early stopping on a twentieth of its training rows."""
    import lightgbm

    training, held_out = pq.read_table(job["data"]["path"]), pq.read_table(job["held_out"])
    frame, later = (table.to_pandas(strings_to_categorical=True) for table in (training, held_out))
    y, cut = frame.pop("y"), len(frame) // 20
    rows = lightgbm.Dataset(frame[cut:], y[cut:])
    booster = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.1, "num_leaves": 31, "verbose": -1},
        rows,
        num_boost_round=1000,
        valid_sets=[rows.create_valid(frame[:cut], y[:cut])],
        callbacks=[lightgbm.early_stopping(10, verbose=False)],
    )
    return {"eta": booster.predict(later.drop(columns="y"), raw_score=True)}


if __name__ == "__main__":
    peer, job_file, output = sys.argv[1:]
    np.savez(output, **{"PyFixest": pyfixest, "LightGBM": lightgbm}[peer](json.loads(Path(job_file).read_text())))
