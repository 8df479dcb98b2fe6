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
_LINES_TO_JUDGE = 5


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
    if settings.format == "auto":
        head = list(itertools.islice(lines, min(at_once, _LINES_TO_JUDGE)))
        lines = itertools.chain(head, lines)
        _refuse_columns(tagger, head, origin)
    split = str.split if settings.tokenizer == "whitespace" else tagger.split
    sentences = _within_limit(map(split, lines), origin)
    while batch := list(itertools.islice(sentences, at_once)):
        for words, tags in zip(batch, tagger.predict(batch), strict=True):
            rows = (f"{word}\t{tag}\n" for word, tag in zip(words, tags, strict=True))
            yield Tagged(words, tags, "".join(rows) + "\n")


def _refuse_columns(tagger: Tagger, head: list[str], origin: str) -> None:
    """Each word of a tagged file would pass for a sentence, with its tag as the second word."""
    ends = [line.split()[1:][-1:] for line in head if line.strip()]
    tags = {tag for tag in tagger.tags if tag[0].isalpha()}
    if len(ends) > 1 and all(end and end[0] in tags for end in ends):
        raise InputError(
            f"{origin}: has a word and a tag on each line; score it with `raywe evaluate tagging`, "
            "or give a sentence on each line"
        )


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
