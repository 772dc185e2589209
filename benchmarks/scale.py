"""More rows, more cores and more workers, and each workload's floor."""

import json
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.echo import echo
from benchmarks.inner import in_turns
from benchmarks.processes import FITS, timed
from gddist.execution.connect import connect
from gddist.execution.dask.messages import Call, branches
from gddist.options.sections import Cluster

LOGISTIC = {"loss": "logistic"}
_NETWORK_BYTES_PER_SECOND = 10e9 / 8


def rows(bench):
    """Links to the same files, so that the rows differ only in number."""
    files, jobs = sorted(Path(bench.job("tall", LOGISTIC)["data"]["path"]).iterdir()), {}
    for count in (8, 80):
        (folder := bench.work / f"{count}-files").mkdir()
        for number in range(count):
            os.symlink(files[number % len(files)], folder / f"{number}.parquet")
        jobs[f"{count * 625_000 // 10**6}M rows"] = bench.job("tall", LOGISTIC, data={"path": str(folder)})
    bench.variants("rows, in memory", jobs)


def _plain_reads():
    """Seconds a byte, from memory: on one core, and on all."""
    memory = np.ones((16, 20_000_000), np.uint32)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        reads = {"one": lambda: list(map(np.max, memory)), "all": lambda: list(pool.map(np.max, memory))}
        return [seconds / memory.nbytes for seconds in in_turns(reads, 60).values()]


def cores(bench):
    one, two = _plain_reads()
    print(f"| a plain read on two cores | | {1e-9 / two:.0f} GB/s | one core {one / two:.2f}× | | |", flush=True)
    for case in ("tall", "linear", "wide", "mixed"):
        dataset, model, _ = FITS[case]
        seconds = {1: [], 2: []}
        for _ in range(bench.repeats):
            for threads, times in seconds.items():
                command = bench.submit(bench.job(dataset, model, cluster={"threads": threads}))
                times.append(json.loads(timed(command)[2])["seconds"]["train"])
        one, two = map(statistics.median, seconds.values())
        print(f"| training on two cores | {case} | {two:.2f} s | one core {one / two:.2f}× | | |", flush=True)


def _messages_in_turn(requests, first=0):
    """On the slowest path of the tree, where each sender's messages go one after another."""
    calls = branches(Call(b"", requests), first)
    return len(calls) + max((_messages_in_turn(call.requests, 1) for call in calls), default=0)


def cluster(bench):
    """An iteration with no rows in it: the coefficients go out, and as many sums come back."""
    per_message = {}
    for workers in (2, 8, 32):
        with connect(Cluster(workers=workers, threads=1, memory="2GB")) as executor:
            for size in (100, 10_000, 1_000_000):
                theta, turns, used = np.ones(size), 10 if size > 10_000 else 200, time.process_time()
                np.testing.assert_array_equal(executor.total(echo, theta), workers)
                seconds = in_turns({"": lambda executor=executor, theta=theta: executor.total(echo, theta)}, turns)[""]
                used = (time.process_time() - used) / (turns + 2)
                per_message.setdefault(size, seconds / workers * min(workers, os.cpu_count()))
                what = f"{workers} workers, {size:,} coefficients"
                print(
                    f"| iteration | {what} | {seconds * 1e3:.1f} ms | | | driver's CPU {used * 1e3:.1f} ms |",
                    flush=True,
                )
    messages = _messages_in_turn(range(1000))
    for size, seconds in per_message.items():
        projected = messages * (seconds + 2 * 8 * size / _NETWORK_BYTES_PER_SECOND)
        print(
            f"| projection | 1,000 workers, {size:,} coefficients | {projected * 1e3:.0f} ms | | | {messages} in turn |"
        )


def floors(bench):
    """Importing the libraries, decoding the files a column at a time on every core, and one read for each pass."""
    libraries = "import numba, pyarrow.parquet, pyarrow.compute, pydantic, typer"
    importing = [sys.executable, "-c", f"from gddist.service.process import as_command\nwith as_command(): {libraries}"]
    imports = statistics.median(timed(importing)[0] for _ in range(3 * bench.repeats))
    _, per_byte = _plain_reads()

    def decode(path):
        file = pq.ParquetFile(path, read_dictionary=[name for name in pq.read_schema(path).names if name[0] == "c"])
        count, step = file.metadata.num_columns, max((1 << 18) // file.metadata.num_rows, 1)
        for first in range(0, count, step):
            file.reader.read_all(list(range(first, min(first + step, count))), use_threads=False)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for case in ("small", "tall", "linear", "wide", "mixed"):
            job = bench.job(*FITS[case][:2])
            files = sorted(Path(job["data"]["path"]).iterdir())
            decoding = in_turns({"": lambda files=files: list(pool.map(decode, files))}, bench.repeats)[""]
            turns = [timed(bench.submit(job)) for _ in range(bench.repeats + 1)][1:]
            seconds, _, output = sorted(turns)[len(turns) // 2]
            summary = json.loads(output)
            reading = summary["passes"] * summary["rows"] * 4 * (len(pq.read_schema(files[0])) + 1) * per_byte
            parts = f"decode {decoding:.2f} + {summary['passes']} reads {reading:.2f} + imports {imports:.2f} s"
            parts += "; taken: " + ", ".join(f"{phase} {taken:.2f}" for phase, taken in summary["seconds"].items())
            floor = decoding + reading
            ratios = f"{seconds / floor:.1f}×, or {seconds / (floor + imports):.1f}× with imports"
            print(f"| floor | {case} | {seconds:.2f} s | {ratios} | | {parts} |", flush=True)
