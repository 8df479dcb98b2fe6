"""`train tagger`: a BiLSTM-CRF from tagged sentences."""

import functools
import logging
from typing import Any

from raywe.config.tagger import TaggerJob
from raywe.errors import InputError
from raywe.pipelines.load import load_vectors
from raywe.pipelines.network import require_room, train_network
from raywe.pipelines.work_folder import job_with_out
from raywe.storage.artifact import Artifact, ArtifactWriter
from raywe.tagging.learning import Plan, write_data
from raywe.tagging.tagger import KIND, Coding, Tagger
from raywe.text.delimited import name_places
from raywe.text.tagged import Sentence, read_tagged
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)

MAX_TAGS = 2000


def train_tagger(data: Any, out: Any = None, **settings: Any) -> Tagger:
    """Train a tagger, and store it in `out` if given. Settings are `TaggerJob`'s."""
    with job_with_out(TaggerJob, out, data=data, **settings) as job:
        return run_tagger(job)


def run_tagger(job: TaggerJob, reuse: bool = False) -> Tagger:
    prepare, plan = functools.partial(_prepare, job), functools.partial(_plan, job)
    inputs = [job.data, job.valid, job.vectors]
    return train_network(job, inputs, KIND, _read, prepare, plan, reuse)


def _read(artifact: Artifact, _device: str) -> Tagger:
    return Tagger.read(artifact)  # Tagging always uses the CPU.


def _prepare(job: TaggerJob, writer: ArtifactWriter) -> None:
    train = read_tagged(job.data, job.column, job.encoding)
    tags = {tag for sentence in train for tag in sentence.tags}
    if not 2 <= len(tags) <= MAX_TAGS:
        raise InputError(
            f"{job.data}: a tagger needs 2 to {MAX_TAGS:,} different tags, and this has "
            f"{len(tags):,}, such as {train[0].tags[0][:30]!r}"
        )
    valid = _validation_sentences(job.valid, job, tags) if job.valid else []
    vectors = _vectors_for(job.vectors, job, train) if job.vectors else None
    write_data(train, valid, vectors, job, writer)


def _validation_sentences(location: str, job: TaggerJob, tags: set[str]) -> list[Sentence]:
    sentences = read_tagged(location, job.column, job.encoding)
    if foreign := [one.line for one in sentences if not tags.issuperset(one.tags)]:
        if len(foreign) == len(sentences):
            raise InputError(f"{location}: every sentence has a tag that {job.data} lacks")
        log.warning(
            "%s, %s: the sentence that starts here has a tag that %s lacks; skipped",
            *(location, name_places(foreign), job.data),
        )
    return [one for one in sentences if tags.issuperset(one.tags)]


def _vectors_for(location: str, job: TaggerJob, train: list[Sentence]) -> Vectors:
    try:
        vectors = load_vectors(location, limit=job.vector_words)
    except InputError as error:  # Here, --encoding is that of the tagged files.
        raise InputError(str(error).replace("--encoding", "`raywe convert --encoding`")) from None
    found = [word in vectors for sentence in train for word in sentence.words]
    if not any(found):
        raise InputError(f"{location}: has no vector for any word of {job.data}")
    log.info("%.1f%% of the words have a vector", 100 * sum(found) / len(found))
    return vectors


def _plan(job: TaggerJob, data: Artifact) -> Plan:
    sizes = data.meta["sentences"], data.meta["words"], len(data.meta["tags"])
    log.info("%s sentences, %s words, %s tags", *(f"{size:,}" for size in sizes))
    require_room(job, Coding.read(data).network)
    return Plan(job, data.location)
