"""The answers to /translate, /words and /detect."""

from typing import Any

from raywe.alignment.word_by_word import Draft, translate_word
from raywe.config.serve import ServeSettings
from raywe.serving.bundling import Decode
from raywe.serving.catalog import Catalog
from raywe.serving.metrics import Metrics
from raywe.serving.models import Pair
from raywe.serving.schema import (
    DEFAULT_TOP,
    MAX_WORD_CHARS,
    TOPS,
    DetectQuery,
    Refusal,
    TranslateQuery,
    WordsQuery,
)
from raywe.text.layout import Glossary, Layout, fill_all, fragments_of

SENTENCE_SHARE = 0.75
"""Of `max_pending`. Slow requests would otherwise come to hold every place, and shut words out."""


class Translation:
    """Words are looked up here. Sentences go to `decode`."""

    def __init__(self, settings: ServeSettings, metrics: Metrics, decode: Decode) -> None:
        self.settings, self.metrics, self.decode = settings, metrics, decode
        self._chars, self._decoding = min(MAX_WORD_CHARS, settings.max_chars), 0

    async def translate(self, catalog: Catalog, fields: dict[str, Any]) -> dict[str, Any]:
        if word := self._translate_word(catalog, fields):
            return {"translatedText": word}
        query = TranslateQuery.parse(fields)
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
        self.metrics.count_characters(pair, characters)
        return {"source": pair[0], "target": pair[1], "results": results}

    async def detect(self, catalog: Catalog, fields: dict[str, Any]) -> list[dict[str, Any]]:
        query = DetectQuery.parse(fields)
        texts = [query.q] if isinstance(query.q, str) else query.q
        self._check_size(texts)
        return catalog.detect(" ".join(texts), catalog.codes)

    # The schema costs a request for one word more than its lookup. So these two answer such a
    # request if it is plainly valid, and leave all others, and every refusal, to the schema.

    def _look_up_word(self, catalog: Catalog, fields: dict[str, Any]) -> dict[str, Any] | None:
        words, top = fields.get("words"), fields.get("top", DEFAULT_TOP)
        if not (type(words) is list and len(words) == 1 and type(top) is int and top in TOPS):
            return None
        pair = self._plain_pair(catalog, fields, word := words[0])
        if not (pair and (result := catalog.dictionaries[pair].listed(word, top))):
            return None
        self.metrics.count_characters(pair, len(word))
        return {"source": pair[0], "target": pair[1], "results": [result]}

    def _translate_word(self, catalog: Catalog, fields: dict[str, Any]) -> str | None:
        word: Any = fields.get("q")
        if "glossary" in fields or fields.get("format", "text") != "text":
            return None
        pair = self._plain_pair(catalog, fields, word)
        if not pair or pair in catalog.sentence_pairs or fields.get("alternatives", 0) != 0:
            return None
        if translation := translate_word(catalog.dictionaries[pair].alignment, word):
            self.metrics.count_characters(pair, len(word))
        return translation

    def _plain_pair(self, catalog: Catalog, fields: dict[str, Any], word: Any) -> Pair | None:
        """The dictionary that `fields` name exactly, if `word` is a text within the limits."""
        pair: Any = fields.get("source"), fields.get("target")
        is_plain = type(word) is type(pair[0]) is type(pair[1]) is str and len(word) <= self._chars
        return pair if is_plain and pair in catalog.dictionaries else None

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
        self.metrics.count_characters(pair, sum(map(len, fragments)))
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
