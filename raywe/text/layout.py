"""Taking a text apart into what to translate and what to keep, and putting it together again."""

import html
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from raywe.text.verbatim import VERBATIM

# Each branch also ends at the end of the text, so that an unclosed tag is scanned only once.
_MARKUP = re.compile(
    r"""<!--.*?(?:-->|\Z)
      | <(script|style|textarea)(?![\w-]).*?(?:</\1\s*>|\Z)
      | <(?P<closing>/)?(?P<name>[a-z!?][^\s/>]*+)(?:=\s*+(?:"[^"]*+"|'[^']*+')|[^>])*+>?""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_OPTED_OUT = re.compile(r"""\stranslate\s*=\s*["']?no\b|\bnotranslate\b""", re.IGNORECASE)
_CODE_ELEMENTS = {"code", "kbd", "samp", "var"}
_VOID_ELEMENTS = {"area", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source"}


class Piece(NamedTuple):
    text: str
    role: Literal["open", "fixed", "markup"]
    """Only open pieces are translated. Markup is not escaped."""


class Glossary:
    """Terms with fixed translations. They match whole words in any case, the longest first."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        ordered = sorted(terms, key=len, reverse=True)
        self._exact = {term.strip(): terms[term] for term in ordered}
        self._folded = {term.lower(): fixed for term, fixed in self._exact.items()}
        choices = "|".join(map(re.escape, self._exact))
        self._pattern = re.compile(rf"(?<!\w)({choices})(?!\w)", re.IGNORECASE)

    def split(self, text: str) -> Iterator[Piece]:
        for is_verbatim, part in alternate(VERBATIM.split(text)):
            if is_verbatim:
                yield Piece(part, "fixed")
                continue
            for is_term, piece in alternate(self._pattern.split(part)):
                if is_term:
                    fixed = self._exact.get(piece, self._folded.get(piece.lower(), piece))
                    yield Piece(fixed, "fixed")
                else:
                    yield Piece(piece, "open")


class Layout:
    """One text in pieces."""

    def __init__(self, pieces: Iterable[Piece], is_html: bool = False) -> None:
        self._pieces, self._is_html = list(pieces), is_html
        self.fragments = [piece.text for piece in self._pieces if piece.role == "open"]

    @classmethod
    def parse(cls, text: str, is_html: bool, glossary: Glossary | None) -> "Layout":
        pieces: list[Piece] = []
        for piece in _split_html(text) if is_html else [Piece(text, "open")]:
            if glossary and piece.role == "open":
                pieces += glossary.split(piece.text)
            else:
                pieces.append(piece)
        return cls(pieces, is_html)

    def fill(self, translations: Sequence[Sequence[str]]) -> list[str]:
        """Whole texts, best first, from the ranked translations of each of `fragments`."""
        texts: dict[str, None] = {}
        for rank in range(max(map(len, translations), default=1)):
            choices = (ranked[rank if rank < len(ranked) else 0] for ranked in translations)
            parts = []
            for text, role in self._pieces:
                text = next(choices) if role == "open" else text
                is_escaped = self._is_html and role != "markup"
                parts.append(html.escape(text, quote=False) if is_escaped else text)
            texts["".join(parts)] = None
        return list(texts)


def fill_all(layouts: Iterable[Layout], translations: Iterable[Sequence[str]]) -> list[list[str]]:
    """`fill` each layout, from the translations of all their fragments in a row."""
    ranked = iter(translations)
    return [layout.fill([next(ranked) for _ in layout.fragments]) for layout in layouts]


def fragments_of(layouts: Iterable[Layout]) -> list[str]:
    return [fragment for layout in layouts for fragment in layout.fragments]


def _split_html(text: str) -> Iterator[Piece]:
    done = 0
    kept_element, depth = "", 0  # The element whose content stays as it is.
    for tag in _MARKUP.finditer(text):
        between = text[done : tag.start()]
        if depth:
            yield Piece(between, "markup")
        elif between:
            yield Piece(html.unescape(between), "open")
        yield Piece(tag[0], "markup")
        done = tag.end()
        name = (tag["name"] or "").lower()
        if not name or name in _VOID_ELEMENTS or tag[0].endswith("/>"):
            continue
        if depth and name == kept_element:
            depth += -1 if tag["closing"] else 1
        elif not (depth or tag["closing"]) and (
            name in _CODE_ELEMENTS or _OPTED_OUT.search(tag[0])
        ):
            kept_element, depth = name, 1
    yield Piece(text[done:], "markup") if depth else Piece(html.unescape(text[done:]), "open")


def alternate(parts: list[str]) -> Iterator[tuple[bool, str]]:
    """The non-empty parts of a split on one group, and whether each is a match."""
    return ((bool(position % 2), part) for position, part in enumerate(parts) if part)
