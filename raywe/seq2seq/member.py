"""One network of a translator. A Transformer on a CPU gets by without importing torch."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file

from raywe.config.seq2seq import Architecture
from raywe.errors import InputError
from raywe.kernels.products import HAS_VNNI
from raywe.seq2seq.packed import PackedTransformer, Weights, weight_shapes
from raywe.seq2seq.search import Search
from raywe.storage.artifact import Artifact

if TYPE_CHECKING:
    from raywe.seq2seq.network import Network


class Member:
    """Made of a torch network, or else of a Transformer's weights. `sizes` are `Languages`'s."""

    def __init__(
        self, shape: Architecture, sizes: tuple[int, int, bool], held: "Network | dict"
    ) -> None:
        self.shape, self._sizes = shape, sizes
        self._packed: dict[str, PackedTransformer] = {}
        if isinstance(held, dict):
            self.weights, self.device = held, "cpu"
        else:
            self.network, self.device = held.eval(), str(held.source_embedding.weight.device)

    @classmethod
    def read(
        cls,
        artifact: Artifact,
        name: str,
        shape: Architecture,
        sizes: tuple[int, int, bool],
        device: str,
    ) -> "Member":
        if shape.arch != "transformer" or device != "cpu":
            from raywe.seq2seq.architectures import build_network
            from raywe.training.weights import read_weights

            read_weights(artifact, name, network := build_network(shape, *sizes))
            return cls(shape, sizes, network.to(device))
        weights = load_file(artifact.local_path(f"{name}.safetensors"))
        found = {key: one.shape for key, one in weights.items() if one.dtype == np.float32}
        if found != weight_shapes(shape, sizes):
            raise InputError(
                f"{artifact.location}: damaged artifact: {name}.safetensors does not fit the "
                "network and the tokens that it is stored with"
            )
        return cls(shape, sizes, weights)

    @property
    def is_packed(self) -> bool:
        return self.shape.arch == "transformer" and self.device == "cpu"

    @cached_property
    def weights(self) -> Weights:
        return {name: one.numpy(force=True) for name, one in self.network.named_parameters()}

    @cached_property
    def network(self) -> "Network":
        import torch

        from raywe.seq2seq.architectures import build_network

        network = build_network(self.shape, *self._sizes).eval()
        for name, parameter in network.named_parameters():
            parameter.data = torch.from_numpy(self.weights[name])
        return network

    def to(self, device: str) -> "Member":
        """Itself if it is there already, or else a copy."""
        if device == self.device:
            return self
        return Member(self.shape, self._sizes, copy.deepcopy(self.network).to(device))

    def start(self, precision: str) -> Search:
        """`precision` is int8, int16 or fp32. Integers are used only where they are faster."""
        if not self.is_packed:
            from raywe.seq2seq.torch_search import TorchSearch

            return TorchSearch(self.network)
        dtype = precision if HAS_VNNI and precision != "fp32" else "float32"
        if dtype not in self._packed:
            self._packed[dtype] = PackedTransformer(self.shape, self.weights, dtype)
        return self._packed[dtype].start()
