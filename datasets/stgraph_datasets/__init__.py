"""The bundled datasets and file readers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stgraph import hookimpl

if TYPE_CHECKING:
    from stgraph.data import Dataset, Reader
    from stgraph.plugin import Register


@hookimpl
def register_datasets(register: Register[Dataset]) -> None:
    from stgraph_datasets.demo import Demo
    from stgraph_datasets.kinetics import Kinetics
    from stgraph_datasets.ucla import Ucla

    register("demo", Demo)
    register("kinetics", Kinetics)
    register("ucla", Ucla)


@hookimpl
def register_readers(register: Register[Reader]) -> None:
    from stgraph_datasets.readers.kinetics import KineticsReader
    from stgraph_datasets.readers.ucla import UclaReader

    register("kinetics", KineticsReader)
    register("ucla", UclaReader)
