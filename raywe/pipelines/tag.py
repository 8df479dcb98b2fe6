"""`tag`: labelling plain text or CoNLL-U with a tagger."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from raywe.config.tagger import TagSettings
from raywe.errors import InputError
from raywe.pipelines.load import load_artifact
from raywe.storage.files import whole_lines
from raywe.tagging.tagger import KIND, Tagger
from raywe.text.conllu import MAX_WORDS, Block, read_conllu, starts_as_conllu

_SENTENCES_AT_ONCE = 2048


class Tagged(NamedTuple):
    """One sentence."""

    words: list[str]
    tags: list[str]
    text: str
    """Its CoNLL-U lines; for plain text, a word and its tag on each line, and a blank line."""


def tag(model: Any, text: str | Sequence[str], **settings: Any) -> str:
    """What `raywe tag` prints for a text or its lines. `Tagger.tag` gives a sentence's pairs."""
    text = text if isinstance(text, str) else "".join(line.rstrip("\n") + "\n" for line in text)
    lines = itertools.chain.from_iterable(whole_lines([text]))
    found = tag_lines(open_tagger(model), lines, TagSettings.parse(settings), "text")
    return "".join(sentence.text for sentence in found)


def open_tagger(model: Any) -> Tagger:
    """`model`, or the tagger that is stored there."""
    found = load_artifact(model, KIND) if isinstance(model, str | os.PathLike) else model
    if not isinstance(found, Tagger):
        raise InputError(f"expected a tagger, not {found!r:.80}")
    return found


def tag_lines(
    tagger: Tagger,
    lines: Iterator[str],
    settings: TagSettings,
    origin: str,
    at_once: int = _SENTENCES_AT_ONCE,
) -> Iterator[Tagged]:
    """The sentences of `lines`, of which only `at_once` are ever held."""
    is_conllu = settings.format == "conllu"
    if settings.format == "auto":
        is_conllu, lines = starts_as_conllu(lines, origin)
    if is_conllu:
        blocks = read_conllu(lines, origin)
        while some := list(itertools.islice(blocks, at_once)):
            yield from _tag_blocks(tagger, some)
        return
    split = str.split if settings.tokenizer == "whitespace" else tagger.split
    sentences = _within_limit(map(split, lines), origin)
    while batch := list(itertools.islice(sentences, at_once)):
        for words, tags in zip(batch, tagger.predict(batch), strict=True):
            rows = (f"{word}\t{tag}\n" for word, tag in zip(words, tags, strict=True))
            yield Tagged(words, tags, "".join(rows) + "\n")


def _tag_blocks(tagger: Tagger, blocks: list[Block]) -> Iterator[Tagged]:
    sentences = [block.values("form") for block in blocks]
    for block, words, tags in zip(blocks, sentences, tagger.predict(sentences), strict=True):
        yield Tagged(words, tags, block.text_with(tagger.coding.shape.column, tags))


def _within_limit(sentences: Iterable[list[str]], origin: str) -> Iterator[list[str]]:
    for number, words in enumerate(sentences, 1):
        if len(words) > MAX_WORDS:
            raise InputError(
                f"{origin}, line {number}: longer than the limit of {MAX_WORDS:,} words; "
                "put each sentence on a line of its own"
            )
        yield words
