"""`embed`: word vectors from raw or prepared text."""

import logging
import time
from contextlib import ExitStack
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
from raywe.pipelines.work_folder import CHECKPOINT, job_with_out, write_resumably
from raywe.storage.artifact import Artifact, is_artifact, is_current, recipe_of
from raywe.text.corpus import Corpus
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)

GPU_WINDOW = 24
"""The widest window that fits in a tile of the GPU kernel."""
_FIXED_BY_A_MODEL = ("dim", "loss", "subwords", "min_n", "max_n", "buckets", "tokenizer", "phrases")
_SUGGESTED_BY_A_MODEL = ("model", "window", "negative", "sample", "lr", "output_weight")


def embed(corpus: Any, out: Any = None, **settings: Any) -> Vectors:
    """Train word vectors, and store them in `out` if given. Settings are `EmbedSettings`'."""
    with job_with_out(EmbedJob, out, corpus=corpus, **settings) as job:
        return run_embed(job)


def find_inputs(job: EmbedJob) -> tuple[EmbedJob, list[str]]:
    """The job with what it inherits, and its text files or one prepared corpus, if readable."""
    if job.continue_from:
        job = _inherit(job, job.continue_from, "vectors", _FIXED_BY_A_MODEL, _SUGGESTED_BY_A_MODEL)
    if len(job.corpus) > 1 or not is_artifact(job.corpus[0]):
        return job, find_text(job.corpus, job, job.out)
    return _inherit(job, job.corpus[0], "corpus", tuple(TextSettings.model_fields)), job.corpus


def _inherit(
    job: EmbedJob, location: str, kind: str, fixed: tuple[str, ...], suggested: tuple[str, ...] = ()
) -> EmbedJob:
    """Take over the settings that made an artifact. The job may override the `suggested` ones."""
    earlier = (Artifact(location, kind).manifest.recipe or {}).get("settings", {})
    inherited = {name: earlier[name] for name in fixed + suggested if name in earlier}
    for name in job.model_fields_set & inherited.keys():
        if (value := inherited.pop(name)) != getattr(job, name) and name in fixed:
            raise InputError(f"{location}: was made with {name} {value}, which cannot change")
    return job.replace(**inherited)


def run_embed(job: EmbedJob, reuse: bool = False) -> Vectors:
    earlier = EarlierModel(job.continue_from) if job.continue_from else None
    job, inputs = find_inputs(job)
    recipe = recipe_of(job, inputs + ([job.continue_from] if job.continue_from else []))
    if reuse and is_current(job.out, recipe):
        log.info("%s is up to date", job.out)
        return Vectors.read(Artifact(job.out))

    with write_resumably(job.out, "vectors", recipe) as (writer, work), ExitStack() as stack:
        device, threads, resources = _choose_hardware(job, stack)
        corpus = _prepared(job, inputs, f"{work}/corpus", recipe, earlier)
        log.info("%s tokens, %s words", f"{corpus.tokens:,}", f"{len(corpus.vocab):,}")
        if job.model == "lsa":
            vectors = _factorise(corpus, job)
        else:
            checkpoints = Checkpoints(f"{work}/{CHECKPOINT}", recipe, 60 * job.checkpoint_minutes)
            grown = earlier.grow(corpus) if earlier else corpus
            plan = Plan.make(grown, job, device, threads, checkpoints)
            state, seconds = _train(plan, job, resources, work, earlier)
            if not state.ledger[:, 1].any():
                raise InputError(
                    f"{job.corpus[0]}: no word had a neighbour to learn from; a line or row "
                    "should hold a sentence or more"
                )
            summary = _summary(corpus, seconds, device, plan.epoch_losses(state.ledger))
            vectors = to_vectors(state.table, plan.model, grown, job, summary)
            rows = training_rows(state.table, plan.model)
            if earlier:
                vectors, order = earlier.in_order(vectors, corpus.vocab)
                rows = rows[:, order]
            writer.array("training", rows)
        vectors.write(writer)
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
    summary = _summary(corpus, time.perf_counter() - start, "cpu", [])
    words = corpus.vocab.words.to_pylist()
    return Vectors(words, matrix, corpus.vocab.counts, corpus.tokenizer, summary=summary)


def _summary(corpus: Corpus, seconds: float, device: str, losses: list[float]) -> dict[str, Any]:
    return {"tokens": corpus.tokens, "train_seconds": seconds, "device": device, "losses": losses}
