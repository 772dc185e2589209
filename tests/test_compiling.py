import subprocess
import sys

from samples import table


def test_a_first_run_compiles_only_for_the_columns_it_has(command, job_file, tmp_path):
    command("submit", job_file(table()), env={"NUMBA_CACHE_DIR": str(cache := tmp_path / "kernels")})
    compiled = " ".join(path.name for path in cache.rglob("*.nbc"))
    assert "doubles_forward" in compiled
    assert [kind for kind in ("singles", "float32", "levels_", "sparse", "logistic") if kind in compiled] == []


def test_every_cached_kernel_runs_without_the_compiler():
    script = "import gddist.warmup, sys; gddist.warmup.main(); print(*sys.modules)"
    *_, modules = (subprocess.check_output([sys.executable, "-c", script], text=True).split() for _ in range(2))
    assert "numba" in modules
    assert "numba.np.arraymath" not in modules
