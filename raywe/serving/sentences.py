"""Running text through a model that knows only single sentences and cannot be trusted to copy."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator

import regex

from raywe.alignment.word_by_word import VERBATIM, match_case
from raywe.serving.layout import Layout, Piece, alternate, fill_all, fragments_of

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
_STRETCH = re.compile(r"(\S.{0,398}\S(?!\S)|\S{1,400})", re.DOTALL)  # Whole words, 400 characters.
_NUMBER = re.compile(r"(\d+(?:[.,:/-]\d+)*)")
_DIGITS = re.compile(r"\d+")


async def translate_by_sentence(decode: Decoder, texts: list[str]) -> list[list[str]]:
    """Each text's translations, best first, with its layout, URLs, emoji and numbers intact."""
    layouts = [Layout(_split(text)) for text in texts]
    sentences = fragments_of(layouts)
    found = await _decode_all(decode, sentences)
    # Where the model loses a number, it gets another try at just the words between the numbers.
    retries = {s: Layout(_split_at(_NUMBER, s)) for s, ranked in found.items() if not ranked}
    parts = fragments_of(retries.values())
    found_parts = await _decode_all(decode, parts)
    mended = fill_all(retries.values(), (found_parts[part] or [part] for part in parts))
    found.update(zip(retries, mended, strict=True))
    return fill_all(layouts, (found[sentence] for sentence in sentences))


async def _decode_all(decode: Decoder, sentences: list[str]) -> dict[str, list[str]]:
    """Each sentence's translations that are not empty and have its digits."""
    distinct = sorted(set(sentences), key=lambda sentence: (len(sentence), sentence))
    found = {}
    for start in range(0, len(distinct), SENTENCES_PER_CALL):
        chunk = distinct[start : start + SENTENCES_PER_CALL]
        results = await decode([text.capitalize() if text.isupper() else text for text in chunk])
        for sentence, ranked in zip(chunk, results, strict=True):
            digits = Counter(_DIGITS.findall(sentence))
            found[sentence] = [
                match_case(sentence, text)
                for text in ranked
                if text and digits <= Counter(_DIGITS.findall(text))
            ]
    return found


def _split(text: str) -> Iterator[Piece]:
    for is_break, part in alternate(_BREAK.split(text)):
        yield from [Piece(part, "fixed")] if is_break else _split_at(VERBATIM, part)


def _split_at(kept: re.Pattern[str] | regex.Pattern[str], text: str) -> Iterator[Piece]:
    for is_kept, part in alternate(kept.split(text)):
        for stretch in [part] if is_kept else filter(None, _STRETCH.split(part)):
            is_open = not is_kept and any(map(str.isalpha, stretch))
            yield Piece(stretch, "open" if is_open else "fixed")
