"""Each peer as its own process, set up as an expert would: python -m benchmarks.peers PEER JOB_JSON OUTPUT.

Numeric columns are read straight into one float32 matrix and standardised in place. Tolerances are the loosest
that come within the benchmark's bound on the cost.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq


class Table:
    def __init__(self, job, order="F", dtype=np.float32):
        table = pq.read_table(
            job["data"]["path"], read_dictionary=[f"c{j}" for j in range(8)] if _has_text(job) else None
        )
        self.y = table["y"].to_numpy()
        self.exposure = table["exposure"].to_numpy() if "exposure" in job["data"] else None
        self.weight = table["w"].to_numpy().astype(dtype) if "weight" in job["data"] else None
        self.text = table.select([n for n in table.column_names if n.startswith("c")])
        if "x" in table.column_names:  # embeddings, which are on one scale already
            self.x = np.concatenate([chunk.flatten() for chunk in table["x"].chunks]).reshape(len(self.y), -1)
            self.numbers = [f"x[{j}]" for j in range(self.x.shape[1])]
            self.means, self.deviations = np.zeros(len(self.numbers)), np.ones(len(self.numbers))
            return
        self.numbers = [name for name in table.column_names if name.startswith("x")]
        self.x = np.empty((len(self.y), len(self.numbers)), dtype, order="F")
        self.means, self.deviations = np.zeros(len(self.numbers)), np.ones(len(self.numbers))
        for j, name in enumerate(self.numbers):
            column, stored = self.x[:, j], table[name]
            stored = stored.fill_null(pc.mean(stored).as_py()) if stored.null_count else stored
            np.concatenate([chunk.to_numpy() for chunk in stored.chunks], out=column, casting="unsafe")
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

    loss, l2 = job["model"]["loss"], job["model"].get("l2")
    table = Table(job, order="C" if solver == "lbfgs" and loss in ("logistic", "multinomial") else "F")
    options = {"solver": solver, "max_iter": 1000, "tol": job.get("tolerance", 1e-4) / (10 if solver == "lbfgs" else 1)}
    if loss == "squared":
        model = linear_model.Ridge(alpha=0, solver="cholesky", copy_X=False)
    elif loss in ("logistic", "multinomial"):
        model = linear_model.LogisticRegression(C=1 / (l2 * len(table.y)) if l2 else np.inf, **options)
    else:
        power = {"poisson": 1, "tweedie": 1.5, "gamma": 2}[loss]
        model = linear_model.TweedieRegressor(power=power, alpha=0, link="log", **options)
    model.fit(table.x, table.y, sample_weight=table.weight)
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
        alpha=job["model"].get("l2") or job["model"].get("l1", 0),
        l1_ratio=float("l1" in job["model"]),
        copy_X=False,
        gradient_tol=job.get("tolerance", 1e-4),
    )
    model.fit(x, table.y, table.weight, offset=None if table.exposure is None else np.log(table.exposure, dtype=dtype))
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


def _scikit_learn_scores(job, also=()):
    from sklearn.linear_model import LogisticRegression

    saved, model = json.loads(Path(job["model_file"]).read_text()), LogisticRegression()
    names = list(saved["coefficients"])
    model.coef_ = np.array([list(saved["coefficients"].values())], np.float32)
    model.intercept_, model.classes_ = np.array([saved["intercept"]], np.float32), np.arange(2)
    table = pq.read_table(job["data"]["path"], columns=[*names, *also])
    batches = table.select(names).to_batches()
    return table, [model.predict_proba(batch.to_tensor(row_major=False).to_numpy())[:, 1] for batch in batches]


def scikit_learn_evaluate(job):
    from sklearn import metrics

    table, found = _scikit_learn_scores(job, ["y"])
    y, scores = table["y"].to_numpy(), np.concatenate(found)
    return {"loss": metrics.log_loss(y, scores), "auc": metrics.roc_auc_score(y, scores)}


def scikit_learn_predict(job):
    import pyarrow as pa

    found = _scikit_learn_scores(job)[1]
    pq.write_table(
        pa.table({"prediction": pa.chunked_array(found)}), job["predictions"], use_dictionary=False, compression="none"
    )


def scikit_learn_hashed(job):
    """Its buckets are not gddist's, so it reports its own cost. Each distinct text is hashed once."""
    import scipy.sparse
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.linear_model import LogisticRegression

    table, l2 = Table(job), job["model"]["l2"]
    rows, blocks = len(table.y), [scipy.sparse.csr_array(table.x)]
    for name, buckets in job["data"]["hash"].items():
        column = table.text[name].unify_dictionaries().combine_chunks()
        hasher = FeatureHasher(buckets, input_type="string", alternate_sign=False, dtype=np.float32)
        blocks.append(hasher.transform([text] for text in column.dictionary.to_pylist())[column.indices.to_numpy()])
    x = scipy.sparse.hstack(blocks, format="csr")
    model = LogisticRegression(C=1 / (l2 * rows), solver="newton-cg", tol=1e-5).fit(x, table.y)
    eta = model.decision_function(x)
    return {"cost": float(np.mean(np.logaddexp(0, eta) - table.y * eta, dtype=float) + l2 / 2 * np.sum(model.coef_**2))}


def dask_ml(job, solver):
    """On Dask's threads, which is quicker on one machine than any cluster."""
    import dask
    import dask.dataframe
    from dask_ml.linear_model import LogisticRegression

    frame = dask.dataframe.read_parquet(job["data"]["path"]).persist()
    names = [name for name in frame.columns if name.startswith("x")]
    x = frame[names].to_dask_array(lengths=True)
    means, deviations = dask.compute(x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float))
    x, y = dask.persist((x - means) / deviations, frame.y.to_dask_array(lengths=True))
    model = LogisticRegression(C=1e12, solver=solver, tol=1e-4 * len(y) if solver == "lbfgs" else 1e-2).fit(x, y)
    raw = model.coef_ / deviations
    return {"intercept": model.intercept_ - means @ raw, "coefficients": dict(zip(names, raw, strict=True))}


def spark(job):
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    settings = {
        "driver.memory": "12g",
        "ui.enabled": False,
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
    }
    builder = SparkSession.builder.master("local[*]").config(map={f"spark.{k}": v for k, v in settings.items()})
    frame = builder.getOrCreate().read.parquet(job["data"]["path"])
    names = [name for name in frame.columns if name.startswith("x")]
    rows = VectorAssembler(inputCols=names, outputCol="features").transform(frame).select("features", "y")
    model = LogisticRegression(labelCol="y", tol=1e-5).fit(rows)
    return {"intercept": model.intercept, "coefficients": dict(zip(names, model.coefficients.tolist(), strict=True))}


PEERS = {
    "scikit-learn evaluate": scikit_learn_evaluate,
    "scikit-learn hashed": scikit_learn_hashed,
    "dask-ml lbfgs": lambda job: dask_ml(job, "lbfgs"),
    "dask-ml newton": lambda job: dask_ml(job, "newton"),
    "Spark": spark,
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
