"""Several ranks, as CPU processes on the loopback interface."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

import stgraph
from stgraph.training.folder import read_json
from support import TINY, dump, flags, same_weights

# The consistency stage, which also saves each rank's weights.
PLUGIN = """
import os, torch, stgraph
from stgraph_basics.consistency import Consistency

class Telling(Consistency):
    def finish(self):
        weights = [parameter.data for parameter in self.model.parameters()]
        torch.save(weights, f"rank-{torch.distributed.get_rank()}.pt")

@stgraph.hookimpl
def register_stages(register):
    register("telling", Telling)
"""
# 36 training and 12 test clips, and batches of 7: nothing divides evenly.
SETTINGS = TINY["set"] | {"stages.train.method": "telling", "stages.train.batch_size": 7}
SETTINGS |= {"dataset.train_subjects": 3, "data.validation": 0.3}


def start(out, *extra, **environment):
    command = [sys.executable, "-m", "stgraph", "run", "--plugin", "tohjm", "--dataset", "demo"]
    command += [
        "--plugin-file",
        dump(Path("telling.py"), PLUGIN),
        "--preset",
        "quick",
        "--device",
        "cpu",
    ]
    command += [
        "--epochs",
        "5",
        "--labels",
        "0.5",
        *flags(SETTINGS),
        "--out",
        out,
        "--resume",
        *extra,
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"} | environment
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def finish(process):
    log = process.communicate(timeout=200)[1]
    assert process.returncode == 0, log
    return log


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_ranks_a_killed_one_and_two_launchers():
    job = start("killed", "--devices", "2")
    metrics = Path("killed/metrics.jsonl")
    while not (metrics.exists() and metrics.stat().st_size):
        assert job.poll() is None, job.stderr.read()
        time.sleep(0.01)
    for child in psutil.Process(job.pid).children():
        child.kill()
    job.communicate(timeout=60)
    assert job.returncode != 0 and not Path("killed/result.json").exists()
    assert finish(start("killed", "--devices", "2")).count("Top-1") == 1
    torch.testing.assert_close(torch.load("rank-0.pt"), torch.load("rank-1.pt"), rtol=0, atol=0)

    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    nodes = [
        start("whole", "--set", "runtime.nodes=2", NODE_RANK=str(rank), **meeting)
        for rank in (0, 1)
    ]
    assert [finish(node).count("Top-1") for node in nodes] == [1, 0]
    assert same_weights("whole", "killed") and len(metrics.read_text().splitlines()) == 10
    result, alone = read_json(Path("whole/result.json")), stgraph.evaluate("whole")
    assert all(result[key] == alone[key] for key in ("top1", "top5", "test_clips"))
