"""What every translator of whole sentences offers, given its search."""

from collections.abc import Sequence
from typing import Any, NamedTuple, overload

from raywe.config.seq2seq import SearchSettings
from raywe.errors import InputError
from raywe.text.sentences import Abilities, translate_by_sentence


class Hypothesis(NamedTuple):
    text: str
    score: float
    """What the search has maximised."""


class SentenceTranslator:
    """`settings`, wherever a method takes them, are those of `SearchSettings`."""

    @property
    def abilities(self) -> Abilities:
        raise NotImplementedError

    def search(self, sentences: Sequence[str], **settings: Any) -> list[list[Hypothesis]]:
        """The beam's distinct translations of each sentence, taken whole, with their scores."""
        raise NotImplementedError

    @overload
    def translate(self, text: str, **settings: Any) -> str: ...
    @overload
    def translate(self, text: list[str], **settings: Any) -> list[str]: ...
    def translate(self, text: str | list[str], **settings: Any) -> str | list[str]:
        """The best translation of a text of any length, or of each in a list."""
        ranked = self.nbest([text] if isinstance(text, str) else text, 1, **settings)
        return ranked[0][0] if isinstance(text, str) else [best for best, *_ in ranked]

    def nbest(self, texts: Sequence[str], top: int, **settings: Any) -> list[list[str]]:
        """Up to `top` translations of each text, best first; the beam is widened to `top`.

        Texts are split into sentences. Layout, addresses, numbers and unknown symbols are kept.
        """
        if isinstance(texts, str) or not all(isinstance(text, str) for text in texts):
            raise InputError("expected a list of strings, even for one sentence")
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}")
        settings["beam"] = max(SearchSettings.parse(settings).beam, top)

        async def decode(sentences: list[str]) -> list[list[str]]:
            return [[one.text for one in ranked] for ranked in self.search(sentences, **settings)]

        try:  # It never waits, and `asyncio.run` would fail in a notebook or a server.
            translate_by_sentence(decode, list(texts), self.abilities).send(None)
        except StopIteration as finished:
            return [translations[:top] for translations in finished.value]
        raise RuntimeError("the coroutine waited")
