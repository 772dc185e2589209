"""Job files as people save them."""

import pytest

from gddist import InvalidInput
from gddist.core import limits
from gddist.job.load import load_job

CLEAN = "data:\n  path: rows\n  target: y\nmodel:\n  loss: logistic\n"


@pytest.fixture
def load(tmp_path):
    def loaded(text, *overrides):
        (tmp_path / "job.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_job(tmp_path / "job.yaml", overrides)

    return loaded


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        "---\n" + CLEAN.replace("logistic", "Logistic  # comment") + "stop:\ncluster: {workers: null}\n",
        CLEAN.replace("rows", "[./rows/]"),
        CLEAN + "  l1: '0'\n  l2: Auto\n  power: 1.5\n  intercept: yes\n  standard_errors: no\n",
        '{"data": {"path": "rows", "target": "y"}, "model": {"loss": "logistic"}}',
    ],
)
def test_other_spellings_give_the_same_job(load, text):
    assert load(text) == load(CLEAN)


@pytest.mark.parametrize("name", ["no", "2020", "007", "1.10", "true", "2020-01-01", "1e3", "größe"])
def test_a_column_name_stays_as_typed(load, name):
    data = load(
        CLEAN.replace("target: y", f"target: y\n  exclude: {name}\n  bins: {{{name}: 4}}\n  filter: [{name}, ==, 1]")
    ).data
    assert (data.exclude, data.bins, data.filter) == ((name,), {name: 4}, ((name, "==", 1),))
    assert str(load(CLEAN, f"data.filter=[a, ==, {name}]").data.filter[0][2]).lower() == name
    assert load(CLEAN, f"data.target={name}").data.target == name


def test_numbers_in_any_notation(load):
    job = load(CLEAN + "  l2: 1e-3\nstop:\n  max_iterations: 1e4\n  max_passes: 1_000\n  max_time: 90\n")
    assert (job.model.l2, job.stop.max_iterations, job.stop.max_passes, job.stop.max_time) == (
        (0.001,),
        10_000,
        1000,
        "90",
    )


def test_paths_are_relative_to_where_they_were_written(load, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    job = load(CLEAN + "output: store\n", "data.validation=held")
    assert (job.data.path, job.output) == ((f"{tmp_path}/rows",), f"{tmp_path}/store")
    assert job.data.validation.path == (f"{elsewhere}/held",)
    assert load(CLEAN).output == f"{elsewhere}/runs"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLEAN + "  l3: 1\n", "line 6: model.l3 is not a setting"),
        (CLEAN + "optimiser:\n  seed: 1\n", "Did you mean 'optimizer'"),
        (CLEAN + "l2: 1\n", "Did you mean model.l2"),
        (CLEAN + "model.l2: 1\n", "its own, indented line"),
        (CLEAN + "  loss: squared\n", "line 6: model.loss is repeated from line 5"),
        (CLEAN.replace("logistic", "logistc"), "Did you mean 'logistic'"),
        (CLEAN.replace("  target: y\n", ""), "data.target is required"),
        (CLEAN.replace("  loss: ", "  loss:"), "a space after each colon"),
        (CLEAN.replace("  loss", "\tloss"), "not tabs"),
        (CLEAN + "  l2: -1\n", "line 6: model.l2 should be greater than or equal to 0"),
        (CLEAN + "  l2: 0,001\n", "model.l2 should be a valid number"),
        (CLEAN + "  l2: .nan\n", "finite"),
        (CLEAN + "  l2: true\n", "should be a number"),
        (CLEAN + "  l2: [1, 2]\n", "needs data.validation"),
        (CLEAN + "  power: 1.2\n", "line 6: model.power belongs to loss tweedie"),
        (CLEAN + "  l1: 1\n  standard_errors: true\n", "penalised"),
        (CLEAN + "optimizer: {learning_rate: 0.1}\n", "belongs to method gd"),
        (CLEAN + "optimizer: {method: gd, lanes: 2}\n", "belongs to method sgd"),
        (CLEAN + "optimizer: {method: sgd, learning_rate: line_search}\n", "only for method gd"),
        (CLEAN + "optimizer: {method: gd, learning_rate: fast}\n", "'auto' or 'line_search'"),
        (CLEAN.replace("model:", "model:\u00a0x"), "no-break space"),
        (CLEAN + "stop: {patience: 3}\n", "needs data.validation"),
        (CLEAN + "stop: {max_time: soon}\n", "90s"),
        (CLEAN + "cluster: {memory: 2}\n", "with its unit"),
        (CLEAN + "cluster: {address: 'tcp://127.0.0.1:1', workers: 2}\n", "sizes a LocalCluster"),
        (CLEAN.replace("target: y", "target: y\n  features: [a, y]"), "names the target"),
        (CLEAN.replace("target: y", "target: y\n  exposure: e"), "log link"),
        (CLEAN.replace("target: y", "target: y\n  filter: [a > 1]"), "[column, operator, value]"),
        (CLEAN.replace("target: y", "target: y\n  filter: [[a, >, 1]]"), "Put an operator in quotes"),
        (CLEAN.replace("target: y", "target: y\n  bins: {a: [2, 1]}"), "should rise"),
        (CLEAN.replace("target: y", "target: y\n  validation: 20"), "less than 1"),
        (CLEAN.replace("target: y", "target: y\n  validation: {group: a}"), "should be a fraction"),
        (CLEAN.replace("rows", "s3://me:secret@bucket/rows"), "password"),
        (CLEAN.replace("y", "größe").encode("latin-1"), "UTF-8"),
        (CLEAN + "name: [a]\n", "line 6: name"),
        (CLEAN + "  l2: !!python/object/apply:os.getpid []\n", "line 6"),
        ("", "holds no job"),
        ("PAR1\0", "is Parquet data"),
    ],
)
def test_a_mistake_is_named(load, text, expected):
    with pytest.raises(InvalidInput) as caught:
        load(text)
    assert expected in str(caught.value)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CLEAN + "#" * limits.JOB_BYTES, "bytes"),
        ("a: " + "[" * 20 + "]" * 20, "nested"),
        ("a: " + "[" * 5000, "nested"),
        ("a: &a [*a]", "nested"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)), "values"),
    ],
    ids=["long", "deep", "very deep", "circular", "expanding"],
)
def test_an_oversized_job_is_refused(load, text, expected):
    with pytest.raises(InvalidInput, match=expected):
        load(text)


def test_overrides(load):
    job = load(CLEAN, "model.l2=[0.1, 1e-2]", "data.validation=0.1", "data.validation.group=id", "data.hash.user.id=64")
    assert (job.model.l2, job.data.hash) == ((0.1, 0.01), {"user.id": 64})
    assert (job.data.validation.fraction, job.data.validation.group) == (0.1, "id")
    for override, expected in (("model.l2", "KEY=VALUE"), ("modl.l2=1", "--set: modl is not a setting")):
        with pytest.raises(InvalidInput, match=expected):
            load(CLEAN, override)
