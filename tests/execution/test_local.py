"""The default cluster: threads in this process, within its limits."""

import os
import subprocess
import sys
from operator import attrgetter

import psutil
import pytest
from samples import table

from gddist.execution.connect import connect
from gddist.execution.resources import usable_cores, usable_memory
from gddist.options.sections import Cluster

CGROUPS = {
    "version 2, limited above": {
        "proc/self/cgroup": "0::/slice/job\n",
        "sys/fs/cgroup/slice/cpu.max": "{quota} 100000\n",
        "sys/fs/cgroup/slice/memory.max": "700000000\n",
        "sys/fs/cgroup/slice/job/cpu.max": "max 100000\n",
        "sys/fs/cgroup/slice/job/memory.max": "max\n",
    },
    "version 2, in a container": {
        "proc/self/cgroup": "0::/\n",
        "sys/fs/cgroup/cpu.max": "{quota} 100000\n",
        "sys/fs/cgroup/memory.max": "900000000\n",
        "sys/fs/cgroup/memory.high": "700000000\n",
    },
    "version 1, in a container": {
        "proc/self/cgroup": "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "{quota}\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/cpu/docker/cpu.cfs_quota_us": "-1\n",
        "sys/fs/cgroup/cpu/docker/cpu.cfs_period_us": "100000\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "700000000\n",
        "sys/fs/cgroup/memory/memory.soft_limit_in_bytes": "9223372036854771712\n",
    },
}


@pytest.mark.parametrize(("quota", "cores"), [(50_000, 1), (250_000, 3), (9_900_000, 6)])
@pytest.mark.parametrize("kind", CGROUPS)
def test_cgroups_and_affinity_limit_the_cores_and_memory(tmp_path, monkeypatch, kind, quota, cores):
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)))
    assert (usable_cores(tmp_path), usable_memory(tmp_path)) == (6, psutil.virtual_memory().total)
    for name, text in CGROUPS[kind].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(quota=quota))
    assert (usable_cores(tmp_path), usable_memory(tmp_path)) == (cores, 700_000_000)


def test_the_settings_size_the_workspace(monkeypatch, tmp_path):
    monkeypatch.setenv("DASK_TEMPORARY_DIRECTORY", scratch := str(tmp_path / "new"))
    with connect(Cluster(threads=3, memory="600MB")) as executor:
        assert executor.each(attrgetter("threads", "memory", "scratch_folder")) == [(3, 600_000_000, scratch)]
    assert os.path.isdir(scratch)
    with connect(Cluster(memory="900000GB")) as executor:
        assert executor.each(attrgetter("memory"))[0] <= psutil.virtual_memory().total


def test_no_command_imports_dask_by_default(folder, tmp_path):
    data = str(folder(table()))
    commands = [["init", data, "--target", "y"], ["validate", "job.yaml"], ["submit", "job.yaml"]]
    commands += [["predict", "latest", data, "--output", "scores"], ["evaluate", "latest", data]]
    script = f"""
import sys
from gddist.cli.app import app
assert not any(app(words, standalone_mode=False) for words in {commands!r})
assert not {{"dask", "distributed"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert " in this process" in done.stderr
    assert list(tmp_path.glob("scores/*.parquet"))
