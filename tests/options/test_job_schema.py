"""The JSON Schema and the reference page, which both come from the job's models."""

import json
import random
import runpy
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator
from pydantic import ValidationError
from samples import table

from gddist.authoring.json_schema import job_schema
from gddist.job.schema import Job
from gddist.options import sections
from gddist.options.rules import with_defaults

ROOT = Path(__file__).parents[2]
EDITOR = Draft7Validator(job_schema())
SECTIONS = {key: getattr(sections, key.title()) for key in ("data", "model", "optimizer", "stop", "cluster")}


def job_with(dotted, value):
    job = section = {"data": {"path": "rows", "target": "y"}, "model": {"loss": "squared"}}
    *parents, key = dotted.split(".")
    for parent in parents:
        section = section.setdefault(parent, {})
    section[key] = value
    return job


def is_read(job):
    try:
        Job.model_validate(job)
    except ValidationError:
        return False
    return True


def test_the_command_prints_a_schema_that_describes_every_key(command):
    printed = json.loads(command("schema").stdout)
    Draft7Validator.check_schema(printed)
    for name, section in SECTIONS.items():
        keys = printed["definitions"][name.title()]["properties"]
        assert [key for key in keys if keys[key]["description"]] == list(section.model_fields)


@pytest.mark.parametrize("path", sorted(ROOT.glob("jobs/*.yaml")), ids=lambda path: path.stem)
def test_the_example_jobs_pass(path):
    EDITOR.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("loss", "settings"),
    [
        ("logistic", {"validation": 0.2, "l2": [0.1, 1e-9], "filter": ["x0", "not in", [1, 2]], "bins": {"x1": [2]}}),
        ("squared", {"method": "sgd", "max_time": "1m", "interactions": ["x0", "x1"], "validation": 0.5}),
    ],
)
def test_a_saved_job_passes(fit, loss, settings):
    EDITOR.validate(yaml.safe_load(fit(table(loss), loss, **settings).folder.read("job.yaml")))


GOOD = """
name: 2020
stop:
data.path: [a, b]
data.target: 7
data.features: x*
data.features: []
data.hash: {user: 1.0e+6}
data.bins: {age: 10, size: [1, 2.5]}
data.interactions: [a, b]
data.interactions: [[a, b], [a, c]]
data.positive: yes
data.positive: [">", 15]
data.positive: [in, [a, b]]
data.filter: [year, ">=", 2020]
data.filter: [[kind, NOT IN, [a, 1, null]], [x, "!=", null]]
data.missing: Drop
data.validation: 0.1
data.validation: held/
data.validation: [a, b]
data.validation: {fraction: 0.1, group: home}
data.validation: {where: [year, ==, 2025]}
model.loss: Logistic
model.l2: 1e-3
model.l1: [0, 1e-4]
model.intercept: "no"
model.standard_errors: Robust
optimizer.learning_rate: line_search
optimizer.learning_rate: [0.1, 1]
optimizer.lanes: 4
optimizer.seed: null
stop.max_time: 1.5 h
stop.max_time: 90
cluster.memory: 2GiB
"""
BAD = """
optimiser: {}
model: null
data.targt: y
data.target: null
data.target: [a, b]
data.path: []
data.bins: {age: 1}
data.hash: [user]
data.interactions: [[a, b, c]]
data.positive: ["=>", 15]
data.filter: [year > 2020]
data.filter: [[year, "=>", 2020]]
data.missing: skip
data.validation: 20
data.validation: true
data.validation: {fracton: 0.1}
model.loss: logistc
model.l2: -1
model.l2: 0,001
model.l2: []
model.power: 2
model.intercept: maybe
model.standard_errors: robusst
optimizer.method: adam
optimizer.learning_rate: fast
optimizer.batch_size: 1.5
stop.max_time: soon
cluster.memory: 2 gigs
cluster.workers: 0
"""


@pytest.mark.parametrize(
    ("line", "good"), [(line, lines is GOOD) for lines in (GOOD, BAD) for line in lines.strip().split("\n")]
)
def test_an_editor_agrees_with_gddist(line, good):
    ((key, value),) = yaml.safe_load(line).items()
    assert (EDITOR.is_valid(job_with(key, value)), is_read(job_with(key, value))) == (good, good)


def test_an_editor_never_flags_a_value_that_gddist_reads():
    rng = random.Random(0)
    atoms = [None, True, False, 0, 1, 2, 0.5, 1.5, 4.0, -1, "3", "1e-3", " 0.5", "x", "AUTO", "off", "Yes", "in", "=="]
    atoms += ["gd", "inverse", "robust", "drop", "Gamma", "10m", "1 GB", "."]

    def value(depth):
        shape = rng.random() if depth else 0
        if shape < 0.5:
            return rng.choice(atoms)
        if shape < 0.9:
            return [value(depth - 1) for _ in range(rng.randrange(4))]
        return {rng.choice(["x", "fraction", "path", "where"]): value(depth - 1)}

    keys = ["name", "output", *(f"{name}.{key}" for name, section in SECTIONS.items() for key in section.model_fields)]
    read = [job for key in keys for _ in range(150) if is_read(job := job_with(key, value(2)))]
    assert len(read) > 1000
    assert [job for job in read if not EDITOR.is_valid(job)] == []


def test_the_reference_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs/make_job_file.py"))
    page = generator["PAGE"].read_text("utf-8")
    assert generator["with_tables"](page) == page, "Run make docs."
    assert generator["with_tables"](page.replace("| `seed` | 0 |", "| `seed` | 1 |")) == page
    assert "| None |" not in page


@pytest.mark.parametrize(
    ("method", "section", "key"),
    [
        *((method, "stop", "max_iterations") for method in ("auto", "lbfgs", "gd")),
        *((method, "optimizer", "schedule") for method in ("gd", "sgd")),
        ("sgd", "stop", "max_passes"),
    ],
)
def test_a_default_told_in_words_is_the_real_one(method, section, key):
    job = with_defaults(Job.model_validate(job_with("optimizer.method", method)))
    value = getattr(getattr(job, section), key)
    words = SECTIONS[section].model_fields[key].json_schema_extra[sections.DEFAULT_IN_WORDS]
    assert f" {method} {value} " in f" {words} ".replace(",", "").replace(";", "").replace("`", "")
