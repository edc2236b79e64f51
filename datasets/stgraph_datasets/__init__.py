"""The bundled datasets and file readers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from stgraph import hookimpl

if TYPE_CHECKING:
    from stgraph.data import Dataset, Reader
    from stgraph.plugin import Register


@hookimpl
def register_datasets(register: Register[Dataset]) -> None:
    from stgraph_datasets import arrays, demo, folder, kinetics, ntu, pyskl, ucla, utd

    register("demo", demo.Demo)
    register("kinetics", kinetics.Kinetics)
    register("ntu60", ntu.Ntu60)
    register("ntu120", ntu.Ntu120)
    register("ucla", ucla.Ucla)
    register("utd-mhad", utd.UtdMhad)
    register("folder", folder.Folder)
    register("pyskl", pyskl.Pyskl)
    register("stgcn-arrays", arrays.StgcnArrays)
    register("ctrgcn-arrays", arrays.CtrgcnArrays)


@hookimpl
def register_readers(register: Register[Reader]) -> None:
    from stgraph_datasets.readers import (
        alphapose,
        arrays,
        kinetics,
        mmpose,
        ntu,
        openpose,
        pyskl,
        tables,
        ucla,
        utd,
    )

    register("alphapose", alphapose.AlphaPoseReader)
    register("kinetics", kinetics.KineticsReader)
    register("mmpose", mmpose.MmposeReader)
    register("mmskeleton", mmpose.MmskeletonReader)
    register("ntu", ntu.NtuReader)
    register("numpy", arrays.NumpyReader)
    register("openpose", openpose.OpenPoseReader)
    register("pyskl", pyskl.PysklReader)
    register("table", tables.TableReader)
    register("ucla", ucla.UclaReader)
    register("utd-mhad", utd.UtdReader)
