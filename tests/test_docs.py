"""The manual's `sh` and `python` blocks run, page by page, with training cut short."""

import re
import shlex
from pathlib import Path

import pytest
import torch

import support
from benchmarks import baseline
from stgraph.api import training
from stgraph.plugin.settings import merge, nested
from support import ROOT, dump, people

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture
def brief(monkeypatch):
    resolve = training.resolve

    def shortened(layers, facts, epochs):
        config = resolve(layers, facts, epochs)
        short = {
            f"stages.{name}.{key}": 1 for name in config.stages for key in ("epochs", "repeats")
        }
        short |= {"input.frames": 8} | (
            support.SMALL_DATA if config.dataset["name"] == "demo" else {}
        )
        return resolve([*layers[:-1], merge(layers[-1], nested(short))], facts, epochs)

    monkeypatch.setattr(training, "resolve", shortened)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, cli, brief):
    support.write_folder("clips")
    support.write_wide(Path("recording"), *people(1, 2, frames=40))
    torch.save(baseline.Network("stgcnpp", "coco17", 3, 5, (12,), (1,)).state_dict(), "stgcnpp.pth")
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if file := re.match(r"# File: (\S+)", code):
            dump(Path(file[1]), code)
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in code.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "stgraph"
            cli(*arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
            ]
