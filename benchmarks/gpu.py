"""Every GPU check and figure, in named parts.

    python benchmarks/gpu.py DATA --pack SHARED_DATA EN_VECTORS FR_VECTORS   # once, anywhere
    python benchmarks/gpu.py DATA [PART...]                                  # on the GPU host

DATA takes under 25 MB. Each part runs in a process of its own and prints one line of JSON. Only
the `ray` part needs Ray, and none needs faiss or cyclopts.
"""

import argparse
import importlib
import importlib.util
import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))  # So that the checkout need not be installed.

PARTS = {
    "tests": "gpu:tests",
    "vectors": "gpu_embed:word_vectors",
    "adversarial": "gpu_align:adversarial_search",
    "csls": "gpu_align:exact_csls",
    "multi30k": "gpu_seq2seq:multi30k",
    "lstm": "gpu_seq2seq:large_lstm",
    "ray": "gpu:ray_tests",
}
CORPUS_ROWS, VECTOR_WORDS = 260_000, 10_000


def tests(_data: Path, selection: str = "(gpu or triton) and not ray") -> dict:
    # Only files with such tests are collected: the others may import what this host lacks.
    marked = [
        path
        for path in sorted(ROOT.glob("tests/**/test_*.py"))
        if any(mark in path.read_text() for mark in ("mark.gpu", "mark.triton"))
    ]
    command = [sys.executable, "-m", "pytest", "-q", "-m", selection, *marked]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stdout[-6000:])
    return {"pytest": done.stdout.splitlines()[-1]}


def ray_tests(data: Path) -> dict:
    if importlib.util.find_spec("ray") is None:
        return {"skipped": "Ray is not installed"}
    return tests(data, "gpu and ray")


def run_part(name: str, data: Path) -> dict:
    import torch

    module, function = PARTS[name].split(":")
    start = time.perf_counter()
    figures = getattr(importlib.import_module(module), function)(data)
    seconds = round(time.perf_counter() - start, 1)
    return {"part": name, "card": torch.cuda.get_device_name(), "part seconds": seconds, **figures}


def pack(data: Path, shared: Path, english: Path, french: Path) -> None:
    import numpy as np
    import pyarrow.parquet as pq

    import raywe

    (data / "multi30k").mkdir(parents=True, exist_ok=True)
    text = pq.read_table(shared / "mono/en.parquet", columns=["text"])[:CORPUS_ROWS]
    options = {"compression": "zstd", "compression_level": 12, "data_page_size": 1 << 26}
    pq.write_table(text, data / "en.parquet", use_dictionary=False, **options)
    for lang, location in (("en", english), ("fr", french)):
        vectors = raywe.load(location)
        matrix = vectors.matrix[:VECTOR_WORDS].astype(np.float16)
        np.savez_compressed(data / lang, words=vectors.words[:VECTOR_WORDS], matrix=matrix)
    shutil.copyfile(shared / "dict/en-fr.5000-6500.txt", data / "en-fr.txt")
    for name in ("questions-words.txt", "simlex999.txt"):
        shutil.copyfile(shared / "eval" / name, data / name)
    for path in shared.glob("parallel/multi30k/*.[de][en].gz"):
        shutil.copyfile(path, data / "multi30k" / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--pack", nargs=3, type=Path, metavar=("SHARED_DATA", "EN", "FR"))
    arguments = parser.parse_args()
    if arguments.pack:
        return pack(arguments.data, *arguments.pack)
    failed = []
    for name in arguments.parts or PARTS:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            try:
                figures = process.submit(run_part, name, arguments.data.resolve()).result()
                print(json.dumps(figures), flush=True)
            except Exception as error:  # One part's failure must not cost the others their run.
                print(f"{name} failed: {error.__cause__ or error}", file=sys.stderr, flush=True)
                failed.append(name)
    return sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
