"""Running text through a model that knows only single sentences and cannot be trusted to copy."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass

import regex

from raywe.text.layout import Layout, Piece, alternate, fill_all, fragments_of
from raywe.text.verbatim import VERBATIM, match_case

Decoder = Callable[[list[str]], Awaitable[list[list[str]]]]
"""Gives each sentence's translations, best first."""

SENTENCES_PER_CALL = 16
"""A long text goes in turns, so that short requests pass it, and a dropped one stops early."""

_BREAK = regex.compile(
    r"""(
        [\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029] \s*+
      | (?<= [.!?…] ["'”’»)]? ) (?<! \b \p{Lu} \p{Ll}{0,2} \. )  # But not after Dr. or J.
        \s++ (?= ["'“‘«(¿¡]? [\p{Lu}\p{Lo}] )
      | (?<= [。！？] ) \s*+
    )""",
    regex.VERBOSE,
)
_NUMBER = re.compile(r"(\d+(?:[.,:/-]\d+)*)")
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Abilities:
    """What a model can be given."""

    longest: int = 400
    """Characters in a sentence. A longer one is divided between words."""
    unknown: regex.Pattern[str] | None = None
    """Finds, in one group, symbols that the model has never seen. They are kept."""
    rewrites_numbers: bool = False
    """Numbers are the model's subject, and not something to carry over."""
    per_call: int = SENTENCES_PER_CALL


async def translate_by_sentence(
    decode: Decoder, texts: list[str], model: Abilities | None = None
) -> list[list[str]]:
    """Each text's translations, best first, with its layout, URLs, emoji and numbers intact."""
    model = model or Abilities()
    layouts = [Layout(_split(text, model)) for text in texts]
    sentences = fragments_of(layouts)
    found = await _decode_all(decode, sentences, model)
    # Where the model loses a number, it gets another try at just the words between the numbers.
    retries = {s: Layout(_split_at([_NUMBER], s, model)) for s in found if not found[s]}
    parts = fragments_of(retries.values())
    found_parts = await _decode_all(decode, parts, model)
    mended = fill_all(retries.values(), (found_parts[part] or [part] for part in parts))
    found.update(zip(retries, mended, strict=True))
    return fill_all(layouts, (found[sentence] for sentence in sentences))


async def _decode_all(
    decode: Decoder, sentences: list[str], model: Abilities
) -> dict[str, list[str]]:
    """Each sentence's translations that are not empty and have its digits."""
    distinct = sorted(set(sentences), key=lambda sentence: (len(sentence), sentence))
    found = {}
    for start in range(0, len(distinct), model.per_call):
        chunk = distinct[start : start + model.per_call]
        results = await decode([text.capitalize() if text.isupper() else text for text in chunk])
        for sentence, ranked in zip(chunk, results, strict=True):
            digits = Counter([] if model.rewrites_numbers else _DIGITS.findall(sentence))
            found[sentence] = [
                match_case(sentence, text)
                for text in ranked
                if text and digits <= Counter(_DIGITS.findall(text))
            ]
    return found


def _split(text: str, model: Abilities) -> Iterator[Piece]:
    kept = [_BREAK, VERBATIM, model.unknown] if model.unknown else [_BREAK, VERBATIM]
    return _split_at(kept, text, model)


def _split_at(
    kept: list[re.Pattern[str] | regex.Pattern[str]], text: str, model: Abilities
) -> Iterator[Piece]:
    if kept:
        for is_kept, part in alternate(kept[0].split(text)):
            yield from [Piece(part, "fixed")] if is_kept else _split_at(kept[1:], part, model)
        return
    whole_words = rf"(?s)(\S.{{0,{model.longest - 2}}}\S(?!\S)|\S{{1,{model.longest}}})"
    is_content = str.isalnum if model.rewrites_numbers else str.isalpha
    for stretch in filter(None, re.split(whole_words, text)):
        yield Piece(stretch, "open" if any(map(is_content, stretch)) else "fixed")
