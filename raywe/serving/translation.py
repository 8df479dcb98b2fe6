"""The answers to /translate, /words and /detect."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from raywe.alignment.word_by_word import Draft
from raywe.config.serve import ServeSettings
from raywe.serving.catalog import Catalog
from raywe.serving.lookup import Lookup
from raywe.serving.metrics import Metrics
from raywe.serving.models import Pair
from raywe.serving.schema import DetectQuery, Refusal, TranslateQuery, WordsQuery
from raywe.text.layout import Glossary, Layout, fill_all, fragments_of

Decode = Callable[[Pair, list[str], int], Awaitable[list[list[str]]]]
"""Up to so many seq2seq translations of each text."""


@dataclass(frozen=True)
class Translation:
    """Words are looked up here. Sentences go to `decode`."""

    settings: ServeSettings
    metrics: Metrics
    decode: Decode
    look_up: Lookup = field(default_factory=Lookup)

    async def translate(self, catalog: Catalog, fields: dict[str, Any]) -> dict[str, Any]:
        query = TranslateQuery.parse(fields)
        texts = [query.q] if isinstance(query.q, str) else query.q
        self._check_size(texts)
        target = catalog.spell(query.target)
        glossary = Glossary(query.glossary) if query.glossary else None
        layouts = [Layout.parse(text, query.format == "html", glossary) for text in texts]
        columns: dict[str, list[Any]] = {}
        if query.source == "auto":
            among = _sources_of(catalog.pairs, target)
            if catalog.can_detect([*among, target]):
                among.append(target)
            detected = [catalog.detect(" ".join(one.fragments), among)[0] for one in layouts]
            sources = [detection["language"] for detection in detected]
            columns["detectedLanguage"] = detected
        else:
            sources = [catalog.spell(query.source)] * len(texts)
        ranked = [[text] for text in texts]  # Text in the target language stays as it is.
        for source in set(sources) - {target}:
            own = {i: layouts[i] for i, code in enumerate(sources) if code == source}
            fragments = fragments_of(own.values())
            done = await self._run(catalog, (source, target), fragments, query.alternatives + 1)
            for position, whole in zip(own, fill_all(own.values(), done), strict=True):
                ranked[position] = whole
        columns["translatedText"] = [best for best, *_ in ranked]
        if query.alternatives:
            columns["alternatives"] = [others for _, *others in ranked]
        if isinstance(query.q, str):
            return {name: values[0] for name, values in columns.items()}
        return columns

    async def words(self, catalog: Catalog, fields: dict[str, Any]) -> dict[str, Any]:
        query = WordsQuery.parse(fields)
        self._check_size(query.words)
        pair = _dictionary_for(catalog, query)
        alignment = catalog.dictionaries[pair]
        found = await self.look_up(alignment, query.words, query.top)
        self.metrics.count_characters(*pair, sum(map(len, query.words)))
        results = [
            {
                "word": word,
                "known": word in alignment.source,
                "translations": [
                    {"word": text, "score": round(score, 4), "confidence": round(confidence, 4)}
                    for text, score, confidence in found.get(word, ())
                ],
            }
            for word in query.words
        ]
        return {"source": pair[0], "target": pair[1], "results": results}

    async def detect(self, catalog: Catalog, fields: dict[str, Any]) -> list[dict[str, Any]]:
        query = DetectQuery.parse(fields)
        self._check_size([query.q])
        return catalog.detect(query.q, catalog.codes)

    async def _run(
        self, catalog: Catalog, pair: Pair, fragments: list[str], top: int
    ) -> list[list[str]]:
        if pair in catalog.sentence_models:
            translations = await self.decode(pair, fragments, top)
        elif pair in catalog.dictionaries:
            alignment = catalog.dictionaries[pair]
            draft = Draft(alignment, fragments)
            translations = draft.compose(await self.look_up(alignment, draft.entries, top), top)
        else:
            raise Refusal(400, f"No model translates {pair[0]} to {pair[1]}; see /languages")
        self.metrics.count_characters(*pair, sum(map(len, fragments)))
        return translations

    def _check_size(self, texts: list[str]) -> None:
        for size, limit, unit in (
            (len(texts), self.settings.max_batch, "texts"),
            (sum(map(len, texts)), self.settings.max_chars, "characters"),
        ):
            if size > limit:
                raise Refusal(400, f"Invalid request: {size} {unit} exceed the limit of {limit}")


def _sources_of(pairs: Sequence[Pair], target: str) -> list[str]:
    if sources := [source for source, into in pairs if into == target]:
        return sources
    raise Refusal(400, f"No model translates to {target}; see /languages")


def _dictionary_for(catalog: Catalog, query: WordsQuery) -> Pair:
    if not catalog.dictionaries:
        raise Refusal(400, "/words needs an alignment, and none is loaded")
    pairs = list(catalog.dictionaries if query.source or query.target else catalog.forward)
    if query.target:
        target = catalog.spell(query.target)
        pairs = [pair for pair in pairs if pair[1] == target]
    if query.source and pairs:
        if query.source == "auto":
            among = sorted({source for source, _ in pairs})
            source = catalog.detect(" ".join(query.words), among)[0]["language"]
        else:
            source = catalog.spell(query.source)
        pairs = [pair for pair in pairs if pair[0] == source]
    if len(pairs) != 1:
        choices = ", ".join(f"{source} to {target}" for source, target in catalog.dictionaries)
        raise Refusal(400, f"Give the source and target of one of these dictionaries: {choices}")
    return pairs[0]
