"""Peers for benchmarks.paths, each as its own process: python benchmarks/path_peers.py PEER JOB_JSON OUTPUT.

It imports nothing of gddist's, because a peer may have an environment of its own. Each writes its coefficients in
the data's units. Tolerances are the loosest that come within the benchmark's bound on the cost.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq


def dense(table, rows=slice(None)):
    """The rows' standardised float32 matrix in Fortran order, and its columns' means and deviations."""
    names = [name for name in table.column_names if name.startswith("x")]
    x = np.empty((len(table["y"].to_numpy()[rows]), len(names)), np.float32, order="F")
    means, deviations = np.empty((2, len(names)))
    for j, name in enumerate(names):
        column = x[:, j]
        column[:] = table[name].to_numpy()[rows]
        means[j] = mean = column.mean()
        column -= mean
        deviations[j] = deviation = np.sqrt(column @ column / len(column))
        column /= deviation
    return x, means, deviations


def sparse(table):
    """The vectors as compressed rows, and their columns' deviations, with 1 for an empty column."""
    import scipy.sparse

    vectors = table["x"].combine_chunks()
    indices, values, width = vectors.field("indices"), vectors.field("values"), vectors.field("size")[0].as_py()
    parts = values.values.to_numpy(), indices.values.to_numpy(), indices.offsets.to_numpy()
    means, squares = (np.bincount(parts[1], parts[0] ** power, width) / len(table) for power in (1, 2))
    deviations = np.where(squares > 0, np.sqrt(squares - means**2), 1)
    return scipy.sparse.csr_matrix(parts, (len(table), width), copy=True), deviations


def adelie(job, table):
    import adelie

    name, _, bound = job["data"]["validation"]["where"]
    held_out, y = table[name].to_numpy() > bound, table["y"].to_numpy().astype(np.float32)
    x, means, deviations = dense(table, np.flatnonzero(~held_out))
    strengths, threads = np.array(job["model"]["l1"], np.float32), os.cpu_count()
    path = adelie.grpnet(
        adelie.matrix.dense(x, n_threads=threads),
        adelie.glm.binomial(y[~held_out], dtype=np.float32),
        lmda_path=strengths,
        early_exit=False,
        n_threads=threads,
        progress_bar=False,
    )
    coefficients = path.betas.toarray() / deviations
    intercepts, rows = path.intercepts - coefficients @ means, np.flatnonzero(held_out)
    unseen = np.array([table[name].to_numpy()[rows] for name in table.column_names if name.startswith("x")])
    eta = coefficients.astype(np.float32) @ unseen + intercepts[:, None]
    best = (np.logaddexp(0, eta) - y[rows] * eta).mean(axis=1).argmin()
    return {"intercept": intercepts[best], "coefficients": coefficients[best], "l1": job["model"]["l1"][best]}


def cv_grpnet(job, table):
    import adelie

    (x, means, deviations), threads = dense(table), os.cpu_count()
    problem = adelie.matrix.dense(x, n_threads=threads), adelie.glm.binomial(table["y"].to_numpy().astype(np.float32))
    settings = {"n_threads": threads, "progress_bar": False}
    found = adelie.cv_grpnet(*problem, min_ratio=0.01, lmda_path_size=50, n_folds=5, seed=0, **settings)
    strengths = found.lmdas[: found.best_idx + 1].astype(np.float32)
    path = adelie.grpnet(*problem, lmda_path=strengths, early_exit=False, **settings)
    coefficients = path.betas[-1].toarray()[0] / deviations
    return {"intercept": path.intercepts[-1] - coefficients @ means, "coefficients": coefficients, "l1": strengths[-1]}


def scikit_learn_lbfgs(job, table):
    from sklearn.linear_model import LogisticRegression

    x, means, deviations = dense(table)
    model = LogisticRegression(C=1 / (len(x) * job["model"]["l2"]), tol=5e-5, max_iter=5000)
    coefficients = model.fit(x, table["y"].to_numpy()).coef_.T / deviations[:, None]
    return {"intercept": model.intercept_ - means @ coefficients, "coefficients": coefficients}


def _sparse_fit(model, table, layout):
    x, deviations = sparse(table)
    x.data /= deviations[x.indices]
    model.fit(x.asformat(layout), table["y"].to_numpy())
    return {"intercept": np.ravel(model.intercept_)[0], "coefficients": model.coef_[0] / deviations}


def liblinear(job, table):
    from sklearn.linear_model import LogisticRegression

    strength = 1 / (len(table) * job["model"]["l1"])
    # It penalises the intercept, less so the larger its scaling.
    model = LogisticRegression(C=strength, l1_ratio=1, solver="liblinear", tol=3e-3, intercept_scaling=100)
    return _sparse_fit(model, table, "csr")


def skglm(job, table):
    from skglm import SparseLogisticRegression

    return _sparse_fit(SparseLogisticRegression(job["model"]["l1"], tol=1e-4, max_iter=100), table, "csc")


PEERS = {"adelie": adelie, "scikit-learn lbfgs": scikit_learn_lbfgs, "liblinear": liblinear, "skglm": skglm}
PEERS |= {"cv_grpnet": cv_grpnet}

if __name__ == "__main__":
    peer, job_file, output = sys.argv[1:]
    settings = json.loads(Path(job_file).read_text())
    with open(output, "wb") as file:
        np.savez(file, **PEERS[peer](settings, pq.read_table(settings["data"]["path"])))
