import os
import subprocess
import sys

import pytest

OVERLAPPING = """
import sys, numpy, threadpoolctl
from concurrent.futures import ThreadPoolExecutor
from gddist.core.shared_settings import one_blas_thread

def show():
    print(*(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))

first, second = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
if sys.argv[1] == "set by the caller":
    (second := first).submit(threadpoolctl.threadpool_limits, 2).result()
uses = [(thread, one_blas_thread()) for thread in (first, second)]
show()
for thread, use in uses:
    thread.submit(use.__enter__).result()
for thread, use in uses:
    show()
    thread.submit(use.__exit__, None, None, None).result()
show()
"""


@pytest.mark.parametrize("earlier", ["untouched", "set by the caller"])
def test_the_last_thread_to_leave_restores_the_blas_threads(earlier):
    env = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    shown = subprocess.check_output([sys.executable, "-c", OVERLAPPING, earlier], env=env, text=True)
    before, *during, after = shown.splitlines()
    assert (during, after) == (["1", "1"], before)
