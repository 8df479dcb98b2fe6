"""Settings of the loop that trains every network."""

from typing import Literal

from pydantic import Field

from raywe.config.base import Job, Location, TrainingSettings


class LoopSettings(TrainingSettings):
    """How a network is trained."""

    max_minutes: float | None = Field(None, gt=0)
    """Train for this long. The learning rate's schedule is fitted to it."""
    epochs: float | None = Field(None, gt=0)
    """Passes over the data. With neither limit: 40, or more if the data is very small."""
    optimizer: Literal["adamw", "sgd"] = "adamw"
    """The update rule."""
    lr: float = Field(4e-3, gt=0)
    """The highest learning rate."""
    schedule: Literal["linear", "halving", "constant"] = "linear"
    """Fall to zero over the second half of the run, or halve five times in its last third."""
    warmup: int = Field(300, ge=0)
    """Updates over which the rate rises at first; at most a tenth of the run."""
    weight_decay: float = Field(0.05, ge=0)
    """Shrinks every weight by this times the learning rate at each update."""
    clip: float = Field(1, gt=0)
    """The largest norm that a gradient may have."""
    loss_per: Literal["token", "example"] = "token"
    """What the summed loss is divided by, counted over all workers."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """The share of values that are dropped, once it has risen."""
    dropout_epochs: int = Field(24, ge=0)
    """Dropout rises from zero over this many passes: it only helps once the data repeats."""
    accumulate: int = Field(1, ge=1, le=10_000)
    """Batches that each worker adds up for one update."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """Compute in bfloat16 beside float32 weights; auto does so where the hardware has it."""
    validations: int = Field(30, ge=1, le=100_000)
    """How often to validate, evenly spread over the run."""
    patience: int = Field(8, ge=0)
    """Wind down after this many validations without a new best; 0 never stops early."""
    average: int = Field(5, ge=1, le=100)
    """Average up to this many of the best validated weights, as far as that lowers the loss."""
    threads: int | None = Field(None, ge=1, le=1024)
    """Threads for each worker. Otherwise the cores are shared out."""
    checkpoint_minutes: float = Field(2, gt=0)
    """Time between checkpoints, from which the same command resumes."""


class NetworkJob(LoopSettings, Job):
    """What the jobs that train a network share."""

    PLACEMENT = Job.PLACEMENT | {"threads", "checkpoint_minutes"}

    out: Location
    """The folder to write."""
