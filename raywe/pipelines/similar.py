"""One query for neighbours, or one analogy."""

from raywe.config.similar import SimilarJob
from raywe.pipelines.load import expect_spaces, load
from raywe.vectors.queries import Neighbour


def run_similar(job: SimilarJob) -> list[Neighbour]:
    source, target = expect_spaces(job.model, load(job.model, job.encoding))
    positive, negative = job.words, job.negative
    if job.analogy:
        positive, negative = job.words[1:], job.words[:1]
    if source is target:
        return source.most_similar(positive, job.top, negative=negative, rule=job.rule)
    near, away = ([source[word] for word in words] for words in (positive, negative))
    return target.most_similar(near, job.top, negative=away, rule=job.rule)
