"""Exact search through faiss, on a GPU if its build has that."""

import threading
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

MAX_GPU_K = 2048
_ONE_AT_A_TIME = threading.Lock()  # Two threads must not use faiss's GPU resources at once.


@cache
def has_gpu() -> bool:
    """Whether faiss-gpu is installed and sees a card."""
    if find_spec("faiss") is None:
        return False
    import faiss

    return hasattr(faiss, "StandardGpuResources") and faiss.get_num_gpus() > 0


def search(
    queries: np.ndarray, keys: np.ndarray, k: int, penalty: np.ndarray, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """Scores and rows of each query's `k` best keys."""
    import faiss

    # The penalty rides along as one more dimension.
    queries = np.column_stack([queries, np.ones(len(queries), np.float32)])
    keys = np.column_stack([keys, -penalty])
    metric = faiss.METRIC_INNER_PRODUCT
    if device == "cuda":
        with _ONE_AT_A_TIME:
            return faiss.knn_gpu(_gpu_resources(), queries, keys, k, metric=metric)
    return faiss.knn(queries, keys, k, metric=metric)


@cache
def _gpu_resources() -> Any:
    import faiss

    resources = faiss.StandardGpuResources()  # type: ignore[attr-defined]
    resources.setTempMemory(1 << 29)  # Trials share a card.
    return resources
