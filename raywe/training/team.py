"""The workers that train one network together."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor


class Team:
    """This process alone, or with `distributed`, all ranks of torch's default process group."""

    def __init__(self, distributed: bool = False) -> None:
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if distributed else (0, 1)
        # Counts are agreed on between hosts, so that no step has to wait for a GPU.
        self._hosts = dist.new_group(backend="gloo") if self.size > 1 else None

    def total(self, numbers: Sequence[float]) -> list[float]:
        """Each of `numbers`, summed over the ranks."""
        if self.size == 1:
            return list(numbers)
        sums = torch.tensor(numbers, dtype=torch.float64)
        dist.all_reduce(sums, group=self._hosts)
        return sums.tolist()

    def add_up(self, tensor: Tensor) -> None:
        """Replace `tensor` by its sum over the ranks."""
        if self.size > 1:
            dist.all_reduce(tensor)
