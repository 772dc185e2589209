import itertools
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from samples import job, write
from services import BIN

import gddist
from gddist.options.sections import Cluster
from gddist.service import scoring

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
for variable in ("DASK_SCHEDULER_ADDRESS", "GDDIST_STORE"):
    os.environ.pop(variable, None)
# A background shell ignores SIGINT, and child processes would inherit that. They don't inherit a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def folder(tmp_path):
    """Writes tables to a new folder. A path is passed through."""
    numbers = itertools.count()

    def make(data, **options):
        if isinstance(data, Path | str):
            return data
        return write(tmp_path / f"data-{next(numbers)}", *(data if isinstance(data, list) else [data]), **options)

    return make


@pytest.fixture
def fit(tmp_path, folder):
    return lambda data, loss="squared", **settings: gddist.submit(
        job(folder(data), loss, tmp_path / "runs", **settings)
    )


@pytest.fixture
def refusal(fit, tmp_path):
    def message(*args, **settings):
        before = set(tmp_path.glob("runs/*"))
        with pytest.raises(gddist.InvalidInput) as caught:
            fit(*args, **settings)
        assert set(tmp_path.glob("runs/*")) == before
        return str(caught.value)

    return message


@pytest.fixture
def evaluate(folder):
    return lambda run, data, conditions=None: scoring.evaluate(run.model, [str(folder(data))], Cluster(), conditions)


@pytest.fixture
def command(tmp_path):
    """Runs the installed command."""

    def run(*args, status=0, env=None):
        done = subprocess.run(
            [BIN / "gddist", *map(str, args)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | (env or {}),
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        assert "Warning" not in done.stderr
        return done

    return run


@pytest.fixture
def job_file(tmp_path, folder):
    def make(data, loss="squared", **settings):
        (path := tmp_path / "job.yaml").write_text(json.dumps(job(str(folder(data)), loss, "runs", **settings)))
        return path

    return make
