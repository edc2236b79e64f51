"""What the benchmarks share."""

import os
import resource
import subprocess
import sys
import threading
import time
from statistics import median

import psutil


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def median_seconds(action, repeats=9):
    action()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return median(times)


def command(*arguments, **environment):
    """Seconds and peak megabytes of `stgraph ...`, with its worker processes."""
    line = [sys.executable, "-m", "stgraph", *map(str, arguments)]
    started, peak, done = time.perf_counter(), [0], threading.Event()
    process = subprocess.Popen(
        line, env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )

    def watch():
        while not done.wait(0.25):
            try:
                family = [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
                peak[0] = max(peak[0], sum(member.memory_info().rss for member in family))
            except psutil.Error:
                continue

    threading.Thread(target=watch, daemon=True).start()
    log = process.communicate()[1]
    done.set()
    if process.returncode:
        raise SystemExit(log.decode())
    return time.perf_counter() - started, peak[0] / 2**20


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
