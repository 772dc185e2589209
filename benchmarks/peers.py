"""Each peer as its own process, set up as an expert would: python -m benchmarks.peers PEER JOB_JSON OUTPUT.

Numeric columns are read straight into one float32 matrix and standardised in place. Tolerances are the loosest
that come within the benchmark's bound on the cost.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq


class Table:
    def __init__(self, job, order="F", dtype=np.float32, standardise=True):
        table = pq.read_table(
            job["data"]["path"], read_dictionary=[f"c{j}" for j in range(8)] if _has_text(job) else None
        )
        self.numbers = [name for name in table.column_names if name.startswith("x")]
        self.y = table["y"].to_numpy()
        self.exposure = table["exposure"].to_numpy() if "exposure" in job["data"] else None
        self.text = table.select([n for n in table.column_names if n.startswith("c")])
        self.x = np.empty((len(self.y), len(self.numbers)), dtype, order="F")
        self.means, self.deviations = np.zeros(len(self.numbers)), np.ones(len(self.numbers))
        for j, name in enumerate(self.numbers):
            column = self.x[:, j]
            np.concatenate([chunk.to_numpy() for chunk in table[name].chunks], out=column)
            if standardise:
                self.means[j] = mean = column.mean()
                column -= mean
                self.deviations[j] = deviation = np.sqrt(column @ column / len(column))
                column /= deviation
        del table
        self.x = np.asarray(self.x, order=order)

    def model(self, intercept, coefficients, level_names=()):
        """In the data's units. `coefficients` has a row for each feature."""
        coefficients = np.array(coefficients, np.float64)
        numeric = coefficients[: len(self.numbers)]
        numeric[:] = (numeric.T / self.deviations).T
        named = dict(zip([*self.numbers, *level_names], coefficients.tolist(), strict=True))
        return {"intercept": (np.squeeze(intercept) - self.means @ numeric).tolist(), "coefficients": named}


def _has_text(job):
    return "c0" in pq.read_schema(next(Path(job["data"]["path"]).glob("*.parquet"))).names


def scikit_learn(job, solver):
    from sklearn import linear_model

    loss = job["model"]["loss"]
    table = Table(job, order="C" if solver == "lbfgs" and loss in ("logistic", "multinomial") else "F")
    options = {"solver": solver, "max_iter": 1000, "tol": 1e-5 if solver == "lbfgs" else 1e-4}
    if loss == "squared":
        model = linear_model.Ridge(alpha=0, solver="cholesky", copy_X=False)
    elif loss in ("logistic", "multinomial"):
        model = linear_model.LogisticRegression(C=np.inf, **options)
    else:
        power = {"poisson": 1, "tweedie": 1.5, "gamma": 2}[loss]
        model = linear_model.TweedieRegressor(power=power, alpha=0, link="log", **options)
    model.fit(table.x, table.y)
    return table.model(model.intercept_, model.coef_.T.squeeze())


def glum(job):
    import glum
    import tabmat

    dtype = np.float64 if _has_text(job) else np.float32  # with many levels it stalls in float32
    table, loss = Table(job, dtype=dtype), job["model"]["loss"]
    family = {"squared": "normal", "logistic": "binomial", "tweedie": glum.TweedieDistribution(1.5)}.get(loss, loss)
    levels = {name: column.values for name, column in table.text.to_pandas().items()}
    blocks = [tabmat.CategoricalMatrix(column, dtype=dtype) for column in levels.values()]
    x = tabmat.SplitMatrix([tabmat.DenseMatrix(table.x), *blocks]) if blocks else table.x
    model = glum.GeneralizedLinearRegressor(
        family=family,
        alpha=job["model"].get("l2", 0),
        l1_ratio=0,
        copy_X=False,
        gradient_tol=1e-4,
    )
    model.fit(x, table.y, offset=None if table.exposure is None else np.log(table.exposure, dtype=dtype))
    names = [f"{name}={level}" for name, column in levels.items() for level in column.categories]
    return table.model(model.intercept_, model.coef_, names)


def statsmodels(job):
    from statsmodels.regression.quantile_regression import QuantReg

    table = Table(job, dtype=np.float64)
    x = np.c_[np.ones(len(table.y)), table.x]
    fitted = QuantReg(table.y, x, hasconst=True).fit(job["model"].get("quantile", 0.5), vcov="iid", p_tol=1e-4).params
    return table.model(fitted[0], fitted[1:])


def scipy_huber(job):
    """scikit-learn's and statsmodels' Huber fits also estimate a scale, which is another cost."""
    from scipy.optimize import minimize

    table = Table(job)
    y = table.y.astype(np.float32)

    def cost(theta):
        error = table.x @ theta[1:].astype(np.float32) + np.float32(theta[0]) - y
        slope = error.clip(-1, 1)
        return np.mean(slope * (error - slope / 2), dtype=float), np.r_[slope.sum(dtype=float), slope @ table.x] / len(
            y
        )

    fitted = minimize(cost, np.zeros(len(table.numbers) + 1), jac=True, method="L-BFGS-B", options={"ftol": 1e-8}).x
    return table.model(fitted[0], fitted[1:])


def sgd_classifier(**options):
    """Averaging at a small constant rate gets nearest the optimum in one pass."""
    from sklearn.linear_model import SGDClassifier

    return SGDClassifier(
        "log_loss", penalty=None, learning_rate="constant", eta0=0.002, average=True, tol=None, max_iter=1, **options
    )


def scikit_learn_sgd(job):
    """One pass, a batch at a time, scaled by the first batch. The rows are in random order, so it needn't shuffle."""
    import pyarrow.dataset

    model, means, deviations = sgd_classifier(shuffle=False), None, None
    for batch in pyarrow.dataset.dataset(job["data"]["path"]).to_batches():
        features = batch.drop_columns("y")
        x = features.to_tensor().to_numpy().astype(np.float64)  # in float32 its running average stops moving
        if means is None:
            means, deviations = x.mean(axis=0), x.std(axis=0)
        x -= means
        x /= deviations
        model.partial_fit(x, batch["y"].to_numpy(), classes=[0, 1])
    return _unscaled(model, features.schema.names, means, deviations)


def _unscaled(model, names, means, deviations):
    raw = model.coef_[0] / deviations
    return {"intercept": model.intercept_[0] - means @ raw, "coefficients": dict(zip(names, raw, strict=True))}


def dask_ml_incremental(job):
    import dask
    import dask.dataframe
    from dask_ml.wrappers import Incremental

    frame = dask.dataframe.read_parquet(job["data"]["path"]).persist()
    names = [name for name in frame.columns if name.startswith("x")]
    x = frame[names].to_dask_array(lengths=True)
    means, deviations = dask.compute(x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float))
    model = Incremental(sgd_classifier(shuffle=False))
    model.fit((x - means) / deviations, frame.y.to_dask_array(lengths=True), classes=[0, 1])
    return _unscaled(model, names, means, deviations)


def scikit_learn_predict(job):
    import pyarrow as pa
    from sklearn.linear_model import LogisticRegression

    saved, model = json.loads(Path(job["model_file"]).read_text()), LogisticRegression()
    names = list(saved["coefficients"])
    model.coef_ = np.array([list(saved["coefficients"].values())], np.float32)
    model.intercept_, model.classes_ = np.array([saved["intercept"]], np.float32), np.arange(2)
    batches = pq.read_table(job["data"]["path"], columns=names).to_batches()
    found = [model.predict_proba(batch.to_tensor(row_major=False).to_numpy())[:, 1] for batch in batches]
    pq.write_table(
        pa.table({"prediction": pa.chunked_array(found)}), job["predictions"], use_dictionary=False, compression="none"
    )


PEERS = {
    "scikit-learn newton": lambda job: scikit_learn(job, "newton-cholesky"),
    "scikit-learn lbfgs": lambda job: scikit_learn(job, "lbfgs"),
    "scikit-learn Ridge": lambda job: scikit_learn(job, "cholesky"),
    "scikit-learn predict": scikit_learn_predict,
    "scikit-learn SGD": scikit_learn_sgd,
    "dask-ml Incremental": dask_ml_incremental,
    "glum": glum,
    "statsmodels": statsmodels,
    "SciPy": scipy_huber,
}

if __name__ == "__main__":
    peer, job_file, output = sys.argv[1:]
    Path(output).write_text(json.dumps(PEERS[peer](json.loads(Path(job_file).read_text()))))
