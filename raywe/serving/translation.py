"""The answers to /translate, /words and /detect."""

from dataclasses import dataclass
from typing import Any

from raywe.alignment.word_by_word import Draft, translate_word
from raywe.config.serve import ServeSettings
from raywe.serving.bundling import Decode
from raywe.serving.catalog import Catalog
from raywe.serving.metrics import Metrics
from raywe.serving.models import Pair
from raywe.serving.schema import (
    DEFAULT_TOP,
    MAX_TOP,
    MAX_WORD_CHARS,
    DetectQuery,
    Refusal,
    TranslateQuery,
    WordsQuery,
)
from raywe.text.layout import Glossary, Layout, fill_all, fragments_of

SENTENCE_SHARE = 0.75
"""Of `max_pending`. Slow requests would otherwise come to hold every place, and shut words out."""


@dataclass
class Translation:
    """Words are looked up here. Sentences go to `decode`."""

    settings: ServeSettings
    metrics: Metrics
    decode: Decode
    _decoding: int = 0

    async def translate(self, catalog: Catalog, fields: dict[str, Any]) -> dict[str, Any]:
        query = TranslateQuery.parse(fields)
        if word := self._translate_word(catalog, query):
            return {"translatedText": word}
        texts = [query.q] if isinstance(query.q, str) else query.q
        self._check_size(texts)
        target = catalog.spell(query.target)
        if query.source.lower() == "auto":
            detected = _detect_each(catalog, target, texts, query)
            ranked: list[Any] = [None] * len(texts)
            for source in {one["language"] for one in detected}:
                own = {i: text for i, text in enumerate(texts) if detected[i]["language"] == source}
                done = await self._translate(catalog, (source, target), [*own.values()], query)
                for position, translations in zip(own, done, strict=True):
                    ranked[position] = translations
            reply: dict[str, Any] = {"detectedLanguage": detected}
        else:
            pair = catalog.spell(query.source), target
            ranked, reply = await self._translate(catalog, pair, texts, query), {}
        reply["translatedText"] = [translations[0] for translations in ranked]
        if query.alternatives:
            reply["alternatives"] = [translations[1:] for translations in ranked]
        if isinstance(query.q, str):
            return {name: values[0] for name, values in reply.items()}
        return reply

    async def words(self, catalog: Catalog, fields: dict[str, Any]) -> dict[str, Any]:
        if reply := self._look_up_word(catalog, fields):
            return reply
        query = WordsQuery.parse(fields)
        characters = self._check_size(query.words)
        pair: Any = query.source, query.target
        if pair not in catalog.dictionaries:
            pair = _dictionary_for(catalog, query)
        results = await catalog.dictionaries[pair].results(query.words, query.top)
        self.metrics.count_characters(pair[0], pair[1], characters)
        return {"source": pair[0], "target": pair[1], "results": results}

    async def detect(self, catalog: Catalog, fields: dict[str, Any]) -> list[dict[str, Any]]:
        query = DetectQuery.parse(fields)
        texts = [query.q] if isinstance(query.q, str) else query.q
        self._check_size(texts)
        return catalog.detect(" ".join(texts), catalog.codes)

    def _look_up_word(self, catalog: Catalog, fields: dict[str, Any]) -> dict[str, Any] | None:
        """The answer to a plainly valid request for one word of a table, without the schema."""
        words, top = fields.get("words"), fields.get("top", DEFAULT_TOP)
        source, target = fields.get("source"), fields.get("target")
        if not (type(words) is list and len(words) == 1 and type(top) is int):
            return None
        if not (type(word := words[0]) is type(source) is type(target) is str):
            return None
        if not 0 < top <= MAX_TOP or len(word) > min(MAX_WORD_CHARS, self.settings.max_chars):
            return None
        pair: Any = source, target
        dictionary = catalog.dictionaries.get(pair)
        if not (dictionary and (result := dictionary.listed(word, top))):
            return None
        self.metrics.count_characters(pair[0], pair[1], len(word))
        return {"source": source, "target": target, "results": [result]}

    def _translate_word(self, catalog: Catalog, query: TranslateQuery) -> str | None:
        """The answer to a request for just one word of a table, at a third of the usual cost."""
        pair, text = (query.source, query.target), query.q
        if query.alternatives or query.glossary or query.format != "text" or type(text) is not str:
            return None
        if pair in catalog.sentence_pairs or pair not in catalog.dictionaries:
            return None
        word = translate_word(catalog.dictionaries[pair].alignment, text)
        if not word or len(text) > self.settings.max_chars:
            return None
        self.metrics.count_characters(*pair, len(text))
        return word

    async def _translate(
        self, catalog: Catalog, pair: Pair, texts: list[str], query: TranslateQuery
    ) -> list[list[str]]:
        if pair[0] == pair[1]:
            return [[text] for text in texts]
        top = query.alternatives + 1
        if query.format == "text" and not query.glossary:
            return await self._run(catalog, pair, texts, top)
        layouts = _lay_out(texts, query)
        return fill_all(layouts, await self._run(catalog, pair, fragments_of(layouts), top))

    async def _run(
        self, catalog: Catalog, pair: Pair, fragments: list[str], top: int
    ) -> list[list[str]]:
        if pair in catalog.sentence_pairs:
            translations = await self._decode(pair, fragments, top)
        elif pair in catalog.dictionaries:
            dictionary = catalog.dictionaries[pair]
            draft = Draft(dictionary.alignment, fragments)
            translations = draft.compose(await dictionary.candidates(draft.entries, top), top)
        else:
            raise Refusal(400, f"No model translates {pair[0]} to {pair[1]}; see /languages")
        self.metrics.count_characters(*pair, sum(map(len, fragments)))
        return translations

    async def _decode(self, pair: Pair, fragments: list[str], top: int) -> list[list[str]]:
        if self._decoding >= SENTENCE_SHARE * self.settings.max_pending:
            raise Refusal(503, "Too many sentences are waiting; try again shortly")
        self._decoding += 1
        try:
            return await self.decode(pair, fragments, top)
        finally:
            self._decoding -= 1

    def _check_size(self, texts: list[str]) -> int:
        """The number of characters, if `texts` are within the limits."""
        if len(texts) > self.settings.max_batch:
            raise _too_many(len(texts), "texts", self.settings.max_batch)
        if (characters := sum(map(len, texts))) > self.settings.max_chars:
            raise _too_many(characters, "characters", self.settings.max_chars)
        return characters


def _too_many(size: int, unit: str, limit: int) -> Refusal:
    return Refusal(400, f"Invalid request: {size} {unit} exceed the limit of {limit}")


def _lay_out(texts: list[str], query: TranslateQuery) -> list[Layout]:
    glossary = Glossary(query.glossary) if query.glossary else None
    return [Layout.parse(text, query.format == "html", glossary) for text in texts]


def _detect_each(
    catalog: Catalog, target: str, texts: list[str], query: TranslateQuery
) -> list[dict[str, Any]]:
    among = [source for source, into in catalog.pairs if into == target]
    if not among:
        raise Refusal(400, f"No model translates to {target}; see /languages")
    if catalog.can_detect([*among, target]):
        among.append(target)
    return [catalog.detect(" ".join(one.fragments), among)[0] for one in _lay_out(texts, query)]


def _dictionary_for(catalog: Catalog, query: WordsQuery) -> Pair:
    if not catalog.dictionaries:
        raise Refusal(400, "/words needs an alignment, and none is loaded")
    pairs = list(catalog.dictionaries if query.source or query.target else catalog.forward)
    if query.target:
        target = catalog.spell(query.target)
        pairs = [pair for pair in pairs if pair[1] == target]
    if query.source and pairs:
        if query.source.lower() == "auto":
            among = sorted({source for source, _ in pairs})
            source = catalog.detect(" ".join(query.words), among)[0]["language"]
        else:
            source = catalog.spell(query.source)
        pairs = [pair for pair in pairs if pair[0] == source]
    if len(pairs) != 1:
        choices = ", ".join(f"{source} to {target}" for source, target in catalog.dictionaries)
        raise Refusal(400, f"Give the source and target of one of these dictionaries: {choices}")
    return pairs[0]
