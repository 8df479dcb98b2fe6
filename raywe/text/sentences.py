"""Running text through a model that knows only single sentences and cannot be trusted to copy."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import regex

from raywe.text.layout import Layout, Piece, alternate
from raywe.text.verbatim import VERBATIM, match_case

Decoder = Callable[[list[str]], Awaitable[list[list[str]]]]
"""Gives each sentence's translations, best first."""

SENTENCES_PER_CALL = 16
"""A long text goes in turns, so that short requests pass it, and a dropped one stops early."""

_ABBREVIATION = r"""(?: \p{L} | \p{Lu} [^\P{Ll}aeiouy]{1,2}  # As in J. and Mrs.
    | Prof|Gen|Rev|Sen|Col|Capt|Mme|Mlle|Sra | vs|cf|vgl )"""
# These can end a sentence, so a capital after them starts a new one.
_LAST_WORD_OR_NOT = r"""(?i: etc|inc|ltd|approx|incl|bzw|usw|art|fig|vol|abs
    | jan|feb|apr|aug|sept?|oct|nov|dec )"""
_BREAK = regex.compile(
    rf"""(
        [\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029] \s*+
      | (?<= [.!?…] ["'”’»)]? ) (?<! (?<![\w'’/]) {_ABBREVIATION} \. )
        \s++ (?= ["'“‘«(¿¡]? [\p{{Lu}}\p{{Lo}}] )
      | (?<= \p{{L}}{{3}} \. | [!?] ) (?<! \b (?: {_ABBREVIATION} | {_LAST_WORD_OR_NOT} ) \. )
        \s++ (?= \w )  # A model that is given two sentences tends to drop one.
      | (?<= [。！？] ) \s*+
      | [-–—*] (?<= (?: ^ | \n ) [ \t]* . ) [ ]++  # An item of a list.
    )""",
    regex.VERBOSE,
)
_NUMBER = regex.compile(r"(\p{Sc}?\d+(?:[.,:/-]\d+)*[%\p{Sc}]?)")
_DIGITS = re.compile(r"\d+")


@dataclass(frozen=True)
class Abilities:
    """What a model can be given."""

    longest: int = 400
    """Characters in a sentence. A longer one is divided after a comma, or between words."""
    unknown: regex.Pattern[str] | None = None
    """Finds, in one group, symbols that the model has never seen. They are kept."""
    rewrites_numbers: bool = False
    """Numbers are the model's subject, and not something to carry over."""
    per_call: int = SENTENCES_PER_CALL
    respellings: Mapping[int, str] = field(default_factory=dict)
    """For `str.translate`: what the model knows in place of a character that it does not."""


async def translate_by_sentence(
    decode: Decoder, texts: list[str], model: Abilities | None = None
) -> list[list[str]]:
    """Each text's translations, best first, with its layout, URLs, emoji and numbers intact."""
    model = model or Abilities()
    split = [list(_split(text, model)) for text in texts]
    found = await _decode_all(decode, split, model)
    # Where the model loses a number, it gets another try at just the words between the numbers.
    retries = {s: list(_split_at([_NUMBER], s, model)) for s in found if not found[s]}
    parts = await _decode_all(decode, retries.values(), model)
    found |= {sentence: _join(pieces, parts) for sentence, pieces in retries.items()}
    return [_join(pieces, found) for pieces in split]


def _join(pieces: list[Piece], found: dict[str, list[str]]) -> list[str]:
    """A model closes even half a sentence with a full stop, which is taken off again here."""
    translations, goes_on = [], False
    for text, role in reversed(pieces):
        if role == "open":
            ranked = found[text] or [text]
            mark = text[-1] if text[-1] in ",;:" else ""
            if goes_on and (mark or text[-1].isalnum()):
                ranked = [re.sub(r"(?<=.)\.$", mark, one) for one in ranked]
            translations.append(ranked)
        if text.strip(" "):
            goes_on = not text.lstrip(" ")[0].isspace()
    return Layout(pieces).fill(translations[::-1])


async def _decode_all(
    decode: Decoder, texts: Iterable[list[Piece]], model: Abilities
) -> dict[str, list[str]]:
    """Each sentence's translations that are not empty and have its digits."""
    sentences = {text for pieces in texts for text, role in pieces if role == "open"}
    distinct = sorted(sentences, key=lambda sentence: (len(sentence), sentence))
    found = {}
    for start in range(0, len(distinct), model.per_call):
        chunk = distinct[start : start + model.per_call]
        plain = (text.translate(model.respellings) for text in chunk)
        results = await decode([text.capitalize() if text.isupper() else text for text in plain])
        for sentence, ranked in zip(chunk, results, strict=True):
            digits = Counter([] if model.rewrites_numbers else _DIGITS.findall(sentence))
            found[sentence] = [
                match_case(sentence, text)
                for text in ranked
                if text and (not digits or digits <= Counter(_DIGITS.findall(text)))
            ]
    return found


def _split(text: str, model: Abilities) -> Iterator[Piece]:
    kept = [_BREAK, VERBATIM, model.unknown] if model.unknown else [_BREAK, VERBATIM]
    return _split_at(kept, text, model)


def _split_at(kept: list[regex.Pattern[str]], text: str, model: Abilities) -> Iterator[Piece]:
    if kept:
        # Handing the GIL to a search's thread, at each match, would take longer than this does.
        for is_kept, part in alternate(kept[0].split(text, concurrent=False)):
            yield from [Piece(part, "fixed")] if is_kept else _split_at(kept[1:], part, model)
        return
    most = model.longest
    clause = rf"(?=.{{{most + 1}}})\S.{{{most // 3},{most - 2}}}[,;:](?!\S)"
    whole_words = rf"(?s)({clause}|\S.{{0,{most - 2}}}\S(?!\S)|\S{{1,{most}}})"
    is_content = str.isalnum if model.rewrites_numbers else str.isalpha
    for stretch in filter(None, re.split(whole_words, text)):
        yield Piece(stretch, "open" if any(map(is_content, stretch)) else "fixed")
