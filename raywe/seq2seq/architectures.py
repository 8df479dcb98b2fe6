"""Building a network from its settings."""

from raywe.config.seq2seq import Architecture
from raywe.seq2seq.network import Network, tied_embeddings
from raywe.seq2seq.recurrent import AttentionLstm, PlainLstm
from raywe.seq2seq.transformer import Transformer


def build_network(shape: Architecture, source_size: int, target_size: int, shared: bool) -> Network:
    """A network with random weights. `shared` says that both sides have the same tokens."""
    if shape.arch == "lstm":
        return PlainLstm(source_size, target_size, shape.width, shape.depth, shape.reverse_source)
    embeddings = tied_embeddings(source_size, target_size, shape.width, shared)
    if shape.arch == "attention":
        return AttentionLstm(embeddings, shape.depth, shape.heads)
    return Transformer(embeddings, shape.depth, shape.inner_width, shape.heads)
