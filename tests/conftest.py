import os
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

import stgraph
from stgraph.cli import main
from stgraph.plugin import default_registry
from support import TINY


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU")


@pytest.fixture(scope="session", autouse=True)
def _session(tmp_path_factory):
    os.environ["STGRAPH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    yield
    if default_registry().files or default_registry().problems:
        default_registry.cache_clear()


@pytest.fixture
def cli():
    def invoke(*arguments, status=0, input=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run of both of tohjm's stages, too short to have learned much."""
    return Path(stgraph.run(**TINY, out=tmp_path_factory.mktemp("tiny")).out)


@pytest.fixture(scope="session")
def good_run(tmp_path_factory):
    """A small model that has learned the demo's actions."""
    settings = {"input.frames": 16, "encoder.widths": [16, 32, 48], "data.validation": 0.1}
    settings |= {
        "dataset.train_subjects": 24,
        "dataset.test_subjects": 4,
        "stages.train.repeats": 1,
    }
    out = tmp_path_factory.mktemp("good")
    stgraph.run("stgcn", "demo", preset="quick", epochs=30, set=settings, out=out, device="cpu")
    return out


def _folder(variable):
    if variable not in os.environ:
        pytest.skip(f"${variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def real_data():
    return _folder("STGRAPH_DATA")


@pytest.fixture(scope="session")
def reference():
    return _folder("STGRAPH_REFERENCE")
