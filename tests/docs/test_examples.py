"""The manual's commands, run in order as a reader would."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BIN
from samples import table, with_categories, write

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_the_commands_of_a_page_work(page, tmp_path):
    """A YAML block with a `data` section is the reader's job.yaml."""
    for name in ("jobs", "data"):
        shutil.copytree(ROOT / name, tmp_path / name)
    flights = with_categories(table("logistic"), carrier=4).rename(columns={"y": "late"})
    write(tmp_path / "flights", flights)
    write(tmp_path / "new_flights", flights.drop(columns="late"))
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S):
        if language == "yaml" and re.search("^data:", block, re.M):
            (tmp_path / "job.yaml").write_text(block, "utf-8")
        for line in re.findall("^gddist .*", block.replace("\\\n", ""), re.M) if language == "sh" else ():
            done = subprocess.run(line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{line}\n{done.stderr}"
    assert list(tmp_path.glob("runs/*/report.html"))
