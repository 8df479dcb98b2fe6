"""The batch size and the length of a run, where the user has left them to the data."""

from typing import NamedTuple

import torch


class BatchTokens(NamedTuple):
    """A model's bounds on the tokens in a batch."""

    fewest: int
    most_on_cpu: int
    most_on_gpu: int

    def nearest(self, wanted: int, device: torch.device) -> int:
        """`wanted` is a share of the data, so that an epoch of little data has many updates."""
        most = self.most_on_gpu if device.type == "cuda" else self.most_on_cpu
        return min(most, max(self.fewest, wanted))


class TokenBudget(NamedTuple):
    """A large text gets fewer epochs, so that a default run ends in minutes."""

    tokens: int
    fewest_epochs: int

    def epochs(self, wanted: float, each_epoch: int) -> int:
        """`wanted`, or as many epochs of `each_epoch` tokens as fit."""
        return max(self.fewest_epochs, round(min(wanted, self.tokens / each_epoch)))
