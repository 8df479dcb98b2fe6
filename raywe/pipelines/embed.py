"""`embed`: word vectors from raw or prepared text."""

import logging
import tempfile
import time
from contextlib import ExitStack, suppress
from typing import Any

from raywe.config.embed import EmbedJob
from raywe.config.text import TextSettings
from raywe.embedding.checkpoint import Checkpoints, State
from raywe.embedding.export import EarlierModel, to_vectors, training_rows
from raywe.embedding.word2vec import Plan, train_locally
from raywe.errors import InputError
from raywe.hardware import require_memory, resolve_device, usable_cores
from raywe.pipelines.placement import runs_on_ray
from raywe.pipelines.prepare import find_text, write_corpus
from raywe.storage import files
from raywe.storage.artifact import Artifact, is_artifact, is_current, recipe_of, write_artifact
from raywe.text.corpus import Corpus
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)

GPU_WINDOW = 24
"""The widest window that fits in a tile of the GPU kernel."""
WORK = ".work"
"""In `out` until the run ends: the prepared corpus and the checkpoint."""


def embed(corpus: Any, out: Any = None, **settings: Any) -> Vectors:
    """Train word vectors, and store them in `out` if given. Settings are `EmbedSettings`'."""
    with tempfile.TemporaryDirectory(prefix="raywe-") as folder:
        return run_embed(EmbedJob.parse({"corpus": corpus, "out": out or folder, **settings}))


def find_inputs(job: EmbedJob) -> list[str]:
    """The job's text files or its one prepared corpus. Raises if they cannot be read."""
    if len(job.corpus) > 1 or not is_artifact(job.corpus[0]):
        return find_text(job.corpus, job, job.out)
    prepared = (Artifact(job.corpus[0], "corpus").manifest.recipe or {})["settings"]
    for name in job.model_fields_set.intersection(TextSettings.model_fields):
        if getattr(job, name) != prepared[name]:
            raise InputError(
                f"{job.corpus[0]}: was prepared with {name} {prepared[name]}; prepare it again"
            )
    return job.corpus


def run_embed(job: EmbedJob, reuse: bool = False) -> Vectors:
    earlier = EarlierModel(job.continue_from) if job.continue_from else None
    if earlier:
        job = job.replace(**earlier.shaping_settings(job))
    inputs = find_inputs(job)
    recipe = recipe_of(job, inputs + ([job.continue_from] if job.continue_from else []))
    if reuse and is_current(job.out, recipe):
        log.info("%s is up to date", job.out)
        return Vectors.read(Artifact(job.out))

    work = files.absolute(f"{job.out}/{WORK}")
    with write_artifact(job.out, "vectors", recipe) as writer, ExitStack() as stack:
        stack.callback(_remove_unless_resumable, work)
        device, threads, resources = _choose_hardware(job, stack)
        corpus = _prepared(job, inputs, f"{work}/corpus", recipe, earlier)
        log.info("%s tokens, %s words", f"{corpus.tokens:,}", f"{len(corpus.vocab):,}")
        if job.model == "lsa":
            vectors = _factorise(corpus, job)
        else:
            checkpoints = Checkpoints(f"{work}/checkpoint", recipe, 60 * job.checkpoint_minutes)
            plan = Plan.make(
                earlier.grow(corpus) if earlier else corpus, job, device, threads, checkpoints
            )
            state, seconds = _train(plan, job, resources, work, earlier)
            summary = {
                "tokens": corpus.tokens,
                "train_seconds": seconds,
                "device": device,
                "losses": plan.epoch_losses(state.ledger),
            }
            vectors = to_vectors(state.table, plan.model, plan.corpus, job, summary)
            rows = training_rows(state.table, plan.model)
            if earlier:
                vectors, order = earlier.in_order(vectors, corpus.vocab)
                rows = rows[:, order]
            writer.array("training", rows)
        vectors.write(writer)
    _remove(work)
    return vectors


def _choose_hardware(job: EmbedJob, stack: ExitStack) -> tuple[str, int, dict[str, float] | None]:
    """The device, a worker's threads, and on Ray (started on `stack`) a worker's resources."""
    has_gpu_kernel = (
        job.model != "lsa" and job.loss == "ns" and not job.subwords and job.window <= GPU_WINDOW
    )
    requested, threads = ("cpu", 1) if job.repeatable else (job.device, job.threads)
    on_ray = runs_on_ray(job.workers, job.address)
    if on_ray:
        from raywe.distributed.resources import require_shared, share_out
        from raywe.distributed.runtime import ray_cluster

        stack.enter_context(ray_cluster(job.address))
        device = share_out(job.workers, requested, threads).device
        require_shared(job.out)
    else:
        device = resolve_device(requested)
    if device == "cuda" and not has_gpu_kernel:
        log.warning("this model has no GPU kernel; training on the CPU")
        device = "cpu"
    if on_ray:
        return share_out(job.workers, device, threads)
    return device, threads or usable_cores(), None


def _prepared(
    job: EmbedJob,
    inputs: list[str],
    folder: str,
    recipe: dict[str, Any],
    earlier: EarlierModel | None,
) -> Corpus:
    if is_artifact(inputs[0]):
        folder = inputs[0]
    elif not is_current(folder, recipe):
        write_corpus(inputs, job, job, folder, recipe, earlier.known if earlier else None)
    corpus = Corpus.read(Artifact(folder))
    if earlier and corpus.tokenizer != earlier.known.tokenizer:
        raise InputError(
            f"{folder}: was tokenised otherwise than {job.continue_from}; give the raw text"
        )
    return corpus


def _train(
    plan: Plan,
    job: EmbedJob,
    resources: dict[str, float] | None,
    work: str,
    earlier: EarlierModel | None,
) -> tuple[State, float]:
    model = plan.model
    # The table, the engine's or servers' copy, and the exported vectors.
    require_memory(
        3 * 4 * model.rows * model.dim,
        f"{model.rows:,} rows of {model.dim} values",
        "lower --dim or --max-words",
    )

    def start() -> State:
        if plan.checkpoints and (state := plan.checkpoints.load()):
            return state
        table = model.initial_table(job.seed)
        if earlier:
            earlier.fill(table, model, plan.corpus)
        return State.fresh(table)

    if resources is None:
        return train_locally(plan, start())
    from raywe.distributed.train_embeddings import train_on_ray

    shards = min(job.servers or max(2, job.workers // 2), model.rows)
    return train_on_ray(plan, start, resources, shards, work)


def _factorise(corpus: Corpus, job: EmbedJob) -> Vectors:
    from raywe.embedding.lsa import train_lsa

    start = time.perf_counter()
    matrix = train_lsa(corpus, job)
    summary = {
        "tokens": corpus.tokens,
        "train_seconds": time.perf_counter() - start,
        "device": "cpu",
        "losses": [],
    }
    return Vectors(
        corpus.vocab.words.to_pylist(),
        matrix,
        corpus.vocab.counts,
        corpus.tokenizer,
        summary=summary,
    )


def _remove_unless_resumable(work: str) -> None:
    if not is_artifact(f"{work}/checkpoint"):
        _remove(work)


def _remove(folder: str) -> None:
    fs, path = files.locate(folder)
    fs.invalidate_cache()
    with suppress(FileNotFoundError):
        fs.rm(path, recursive=True)
