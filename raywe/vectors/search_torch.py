"""Blocked search in torch: the GPU path that needs no faiss."""

import numpy as np
import torch
from torch.nn.functional import pad

BLOCK_SCORES = {"cuda": 1 << 29, "cpu": 1 << 22}
CHUNK = 64
SPARE = 8
"""On a GPU, float16 picks this many keys more than are wanted, and float32 then ranks them."""


def search(
    queries: np.ndarray, keys: np.ndarray, k: int, penalty: np.ndarray, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and rows of each query's `k` best keys."""
    left, right, cost = (torch.tensor(array, device=device) for array in (queries, keys, penalty))
    rough_left, rough_right = _with_penalty(left, right, cost)
    wanted = min(k + SPARE, len(keys))
    # A block must also hold its shortlisted keys.
    step = max(1, BLOCK_SCORES[device] // max(len(rough_right), 2 * wanted * keys.shape[1]))
    scores, rows = [], []
    for block, rough in zip(left.split(step), rough_left.split(step), strict=True):
        rough_scores = rough @ rough_right.T
        rough_scores[:, len(keys) :] = -torch.inf
        shortlist = _best_columns(rough_scores, wanted)
        best = ((right[shortlist] * block[:, None]).sum(2) - cost[shortlist]).topk(k)
        scores.append(best.values)
        rows.append(shortlist.gather(1, best.indices))
    return torch.cat(scores).cpu().numpy(), torch.cat(rows).cpu().numpy()


def _with_penalty(
    queries: torch.Tensor, keys: torch.Tensor, penalty: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Matrices whose product ranks as the scores do, in the shapes and range that float16 likes."""
    both = pad(queries, (0, 1), value=1.0), torch.cat([keys, -penalty[:, None]], 1)
    left, right = (matrix / matrix.norm(dim=1).max().clamp(min=1e-30) for matrix in both)
    columns = -left.shape[1] % 16
    dtype = torch.float16 if queries.is_cuda else torch.float32
    right = pad(right, (0, columns, 0, -len(keys) % CHUNK))
    return pad(left, (0, columns)).to(dtype), right.to(dtype)


def _best_columns(scores: torch.Tensor, k: int) -> torch.Tensor:
    """The k best lie in the k chunks with the highest maxima, which cost far less than topk."""
    chunks = scores.view(len(scores), CHUNK, -1)  # Strided chunks make the maximum elementwise.
    count = chunks.shape[2]
    chosen = chunks.amax(1).topk(min(k, count), sorted=False).indices
    columns = (chosen[:, :, None] + count * torch.arange(CHUNK, device=scores.device)).flatten(1)
    return columns.gather(1, scores.gather(1, columns).topk(k, sorted=False).indices)
