"""The driver's own costs: start-up, a grid of a million spins, and a Dask cluster on this machine."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import corpus
import lattices

import sumbound

TINY = {
    "tiny.cnf": "p cnf 4 3\n1 2 3 0\n-1 2 -4 0\n-2 3 4 0\n",
    "tiny.uai": "MARKOV 3 2 2 2 2 2 0 1 2 1 2 4 1 2 3 4 4 5 6 7 8\n",
    "tiny.txt": "1 2 3\n4 5 6\n7 8 9\n",
}


def seconds_of(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def start_up():
    command = str(Path(sys.executable).with_name("sumbound"))
    commands = {
        "import numpy, scipy.linalg": [sys.executable, "-c", "import numpy, scipy.linalg"],
        "sumbound --help": [command, "--help"],
        **{f"sumbound count {name}": [command, "count", name] for name in TINY},
    }
    times = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in TINY.items():
            Path(folder, name).write_text(text)
        for _ in range(9):
            for name, words in commands.items():
                times[name].append(seconds_of(lambda words=words: subprocess.check_output(words, cwd=folder)))
    medians = {name: statistics.median(values) for name, values in times.items()}
    corpus.print_header("Command", "Seconds", "Ratio")
    for name, median in medians.items():
        corpus.print_row(f"`{name}`", median, median / medians["import numpy, scipy.linalg"])


def memory_in_use():
    """Of the whole Linux machine, as forked workers share pages; so run nothing else."""
    return 1024 * int(re.search(r"AnonPages:\s+(\d+)", Path("/proc/meminfo").read_text())[1])


def large_grids():
    corpus.print_header(
        "Grid", "Memory limit", "Seconds", "Peak GB", "Width", "Width a spin", "Methods", "Notes"
    )
    sumbound.count(lattices.ising(lattices.lattice_edges(40, 40), 0.5, False, 0), time=1)
    for side, memory in (100, 4), (316, 4), (1000, 4), (1000, 1):
        grid = lattices.ising(lattices.lattice_edges(side, side), 0.5, False, 0)
        sizes, done = [memory_in_use()], threading.Event()

        def watch(sizes=sizes, done=done):
            while not done.wait(0.05):
                sizes.append(memory_in_use())

        threading.Thread(target=watch).start()
        start, result = time.perf_counter(), sumbound.count(grid, seed=0, memory=memory)
        done.set()
        corpus.print_row(
            f"{side}x{side}",
            memory,
            time.perf_counter() - start,
            (max(sizes) - sizes[0]) / 1e9,
            result.width,
            result.width / side**2,
            f"{result.lower_method} / {result.upper_method}",
            "; ".join(result.notes),
        )


def cluster():
    from distributed import Client, LocalCluster

    grid = lattices.ising(lattices.lattice_edges(200, 200), 1.0, True, 0)
    options = {"methods": ["gumbel"], "samples": 2000, "seed": 0, "time": 600}
    sumbound.count(grid, **{**options, "samples": 2})
    corpus.print_header("Where", "Seconds", "Interval", "Round trip of an empty task, ms")
    for jobs in 1, 2:
        result = sumbound.count(grid, jobs=jobs, **options)
        corpus.print_row(f"jobs={jobs}", result.seconds, f"{result.ln_lower!r}, {result.ln_upper!r}", "")
    for workers in 1, 2:
        pool = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with pool, Client(pool) as client:
            sumbound.count(grid, executor=client, **{**options, "samples": 20})
            result = sumbound.count(grid, executor=client, **options)
            executor = client.get_executor(pure=False)
            trips = [seconds_of(lambda executor=executor: executor.submit(int).result()) for _ in range(50)]
        interval = f"{result.ln_lower!r}, {result.ln_upper!r}"
        corpus.print_row(f"Dask, {workers} workers", result.seconds, interval, 1e3 * statistics.median(trips))


if __name__ == "__main__":
    parts = {"start-up": start_up, "large-grids": large_grids, "cluster": cluster}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
