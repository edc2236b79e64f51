"""A run's settings: what `config.toml` holds."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from stgraph.data import Form, InputSpec
from stgraph.data.settings import DataSettings
from stgraph.errors import StgraphError, check_format
from stgraph.nn import ModelSpec
from stgraph.plugin import Choice
from stgraph.plugin.settings import Count, Fraction, NonNegative, Positive, Whole
from stgraph.training.recipe import Preset

RUN_FORMAT = 1
Share = Annotated[float, Meta(gt=0, le=1)]


class StageSettings(Struct, frozen=True):
    method: Choice
    epochs: Whole = 10
    repeats: Count = 1  # Passes over the stage's clips in one epoch.
    batch_size: Count = 32  # Over all devices.
    balance: Fraction = 0.0  # 0 draws clips evenly, 1 draws classes evenly.
    optimiser: Literal["adamw", "sgd"] = "adamw"
    lr: Positive = 0.003
    momentum: Annotated[float, Meta(gt=0, lt=1)] = 0.9
    weight_decay: NonNegative = 0.05
    schedule: Literal["cosine", "steps"] = "cosine"
    warmup: Fraction = 0.05
    milestones: tuple[Fraction, ...] = ()  # Shares of the epochs after which "steps" divides by 10.
    max_norm: dict[str, Positive] = {}  # Gradient clipping, by module.


class Runtime(Struct, frozen=True):
    """How a run is carried out. These may change when it is resumed."""

    device: str = "auto"
    devices: Count = 1
    nodes: Count = 1
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool | None = None  # By default: on a GPU, for a run that is long enough to gain.
    checkpoint_seconds: NonNegative = 600.0


class Config(Struct, frozen=True, kw_only=True):
    format: int = RUN_FORMAT
    plugin: str
    plugin_files: tuple[str, ...] = ()
    preset: Preset
    seed: Annotated[int, Meta(ge=0, le=2**32 - 1)] = 0
    labels: Share = 1.0
    supervised_only: bool = False
    init: str | None = None
    importer: dict[str, Any] = {}  # Settings for reading `init`, if another toolbox wrote it.
    crop: Share = 1.0  # Training sees a random window of at least this share of each clip.
    warp: Fraction = 0.0  # How unevenly time may pass in that window.
    dataset: Choice = {}
    data: DataSettings = DataSettings()
    input: InputSpec = InputSpec()
    encoder: Choice
    backbone: Choice
    classifier: Choice
    decoder: Choice = {}
    loss: Choice = {}
    augment: dict[str, dict[str, Any]] = {}  # Settings by augmentation, in the order applied.
    stages: dict[str, StageSettings]
    runtime: Runtime = Runtime()

    @property
    def data_name(self) -> str:
        return Path(self.data.root or self.dataset["name"]).stem

    def model_spec(self, form: Form, classes: tuple[str, ...]) -> ModelSpec:
        return ModelSpec(
            form=form,
            classes=classes,
            input=self.input,
            encoder=self.encoder,
            backbone=self.backbone,
            classifier=self.classifier,
            decoder=self.decoder,
        )


def as_table(value: object) -> dict[str, Any]:
    """Plain data as TOML can hold it: without None, which only ever stands for a default."""

    def prune(item: Any) -> Any:
        if isinstance(item, dict):
            return {name: prune(inner) for name, inner in item.items() if inner is not None}
        return item

    table: dict[str, Any] = prune(msgspec.json.decode(msgspec.json.encode(value)))
    return table


def read_table(path: Path) -> dict[str, Any]:
    """A settings file: a run's whole `config.toml`, or some of its keys."""
    try:
        table: dict[str, Any] = msgspec.toml.decode(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise StgraphError(f"Could not read the settings in {path}: {error}") from None
    check_format(path, table.get("format", RUN_FORMAT), RUN_FORMAT)
    return table
