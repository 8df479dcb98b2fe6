"""What requests and replies hold. /translate and /detect use LibreTranslate's field names."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Json, ValidationError

DEFAULT_TOP, MAX_TOP = 5, 10
TOPS = range(1, MAX_TOP + 1)
MAX_WORD_CHARS = 200
MAX_GLOSSARY_TERMS = 200

Code = Annotated[str, Field(min_length=1, max_length=35)]
Texts = str | Annotated[list[str], Field(fail_fast=True)]
Term = Annotated[str, Field(min_length=1, max_length=100, pattern=r"\S")]
Glossary = Annotated[
    dict[Term, Annotated[str, Field(max_length=200)]], Field(max_length=MAX_GLOSSARY_TERMS)
]


class Refusal(Exception):
    """A request that gets `status` and `{"error": message}`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message


class Query(BaseModel):
    """Unknown fields are ignored, since LibreTranslate's clients send some of their own."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Self:
        try:
            return cls.__pydantic_validator__.validate_python(fields)
        except ValidationError as error:
            problem = error.errors(include_input=False, include_url=False)[0]
            name = str(problem["loc"][0])
            if problem["type"] == "missing":
                raise Refusal(400, f"Invalid request: missing {name} parameter") from None
            expected = cls.model_fields[name].description
            raise Refusal(400, f"Invalid request: bad {name} parameter. {expected}") from None


class TranslateQuery(Query):
    q: Texts
    """A text, or a list of texts."""
    source: Code
    """A language code, or auto."""
    target: Code
    """A language code."""
    format: Literal["text", "html"] = "text"
    """Either text or html, whose tags are kept."""
    alternatives: Annotated[int, Field(lt=MAX_TOP), AfterValidator(lambda count: max(count, 0))] = 0
    """How many further translations to give, from 0 to 9."""
    glossary: Glossary | Json[Glossary] | None = None
    """An object of up to 200 terms (100 characters each) and their fixed translations (200)."""


class WordsQuery(Query):
    words: Annotated[list[Annotated[str, Field(max_length=MAX_WORD_CHARS)]], Field(fail_fast=True)]
    """A list of words, each of up to 200 characters."""
    source: Code | None = None
    """A language code, or auto. With one alignment, its source language by default."""
    target: Code | None = None
    """A language code. It may be left out when the source language has one target."""
    top: int = Field(DEFAULT_TOP, ge=TOPS[0], le=TOPS[-1])
    """How many translations to give for each word, from 1 to 10."""


class DetectQuery(Query):
    q: Texts
    """A text, or a list of texts, which are judged together."""


# Replies are built as plain dicts, for speed. These describe them, and the tests hold them to it.


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, extra="forbid")


class Detection(Reply):
    language: str
    confidence: float
    """From 0 to 100, among the loaded languages."""


class TranslateReply(Reply):
    translatedText: str | list[str]
    """In the shape of q."""
    alternatives: list[str] | list[list[str]] | None = None
    """If asked for: the runners-up for each text."""
    detectedLanguage: Detection | list[Detection] | None = None
    """If source is auto: the language and a confidence from 0 to 100."""


class Translation(Reply):
    word: str
    score: float
    """CSLS."""
    confidence: float
    """From 0 to 1."""


class WordResult(Reply):
    word: str
    known: bool
    """Whether the vocabulary has the word. Other words are translated through their subwords."""
    translations: list[Translation]


class WordsReply(Reply):
    source: str
    """The language of the words."""
    target: str
    """The language of their translations."""
    results: list[WordResult]
    """For each word: word, known, and translations, each with word, score and confidence."""


class LanguageReply(Reply):
    code: str
    name: str
    targets: list[str]


class ErrorReply(Reply):
    error: str
