"""Sentences as token ids and back: by SentencePiece, or by a list of whole words."""

import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

import regex
import sentencepiece

from raywe.errors import InputError

PAD, UNKNOWN, START, END = range(4)
RESERVED = ["<pad>", "<unk>", "<s>", "</s>"]
"""A language model has only <unk>, and </s>, which closes a line and also stands before it."""

_WORD_OR_MARK = regex.compile(r"(?P<word>\w+)|\S")
_GLUE = "\x1f"
"""On a punctuation mark, where it touches its neighbour. `tidy` leaves none in any text."""
_GLUED = re.compile(f" ?{_GLUE} ?")


class Code(Protocol):
    """A tokenizer that can also spell its tokens out again."""

    tokens: list[str]

    def encode(self, sentences: Sequence[str]) -> list[list[int]]: ...

    def decode(self, ids: Sequence[int], unknown: Sequence[str] = ()) -> str:
        """The text, with the words in `unknown` standing in for unknown tokens, in turn."""

    def unknown_words(self, sentence: str) -> list[str]: ...

    def to_bytes(self) -> bytes: ...


def tidy(sentence: str) -> str:
    """One line in NFC, with single spaces."""
    return " ".join(unicodedata.normalize("NFC", sentence).split())


class PieceCode:
    """Byte-pair pieces. A character without a piece becomes its bytes, so nothing is unknown."""

    def __init__(self, model: bytes) -> None:
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.tokens: list[str] = self._processor.id_to_piece(list(range(len(self._processor))))

    @classmethod
    def learn(cls, sentences: Iterable[str], size: int, threads: int = 1) -> "PieceCode":
        """At most `size` pieces; fewer if the text is too small for so many."""
        texts = [tidy(sentence)[:2000] for sentence in sentences]
        alphabet = set("".join(texts))
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(texts),
                model_writer=model,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,
                byte_fallback=True,
                character_coverage=1.0 if len(alphabet) < size // 4 else 0.995,
                normalization_rule_name="identity",
                max_sentence_length=8000,
                pad_id=PAD,
                unk_id=UNKNOWN,
                bos_id=START,
                eos_id=END,
                num_threads=threads,
                minloglevel=2,
            )
        except RuntimeError as error:
            needed = len(RESERVED) + 256 + len(alphabet) + 1
            if size >= needed:
                raise InputError(f"SentencePiece cannot learn from this text: {error}") from None
            raise InputError(
                f"vocab_size {size} is too small: the text's characters and 256 bytes "
                f"take up to {needed} pieces"
            ) from None
        return cls(model.getvalue())

    def encode(self, sentences: Sequence[str]) -> list[list[int]]:
        if len(sentences) < 100:  # A call with a list starts threads.
            return [self._processor.encode(tidy(sentence)) for sentence in sentences]
        threads = 1 + min(len(sentences) // 5000, 15)
        return self._processor.encode([tidy(s) for s in sentences], num_threads=threads)

    def decode(self, ids: Sequence[int], unknown: Sequence[str] = ()) -> str:
        # Bytes that form no character come out as U+FFFD.
        return tidy(self._processor.decode([i for i in ids if i > END]).replace("\ufffd", ""))

    def unknown_words(self, sentence: str) -> list[str]:
        return []

    def to_bytes(self) -> bytes:
        return bytes(self._processor.serialized_model_proto())


class WordCode:
    """Whole words as they were typed, and punctuation marks that remember their spacing."""

    def __init__(self, tokens: list[str]) -> None:
        self.tokens = tokens
        self._ids = {token: number for number, token in enumerate(tokens)}

    @classmethod
    def learn(cls, counts: Counter[str], size: int) -> "WordCode":
        """The most frequent of the tokens that `split` gave."""
        ranked = sorted(counts, key=lambda token: (-counts[token], token))
        return cls((RESERVED + ranked)[:size])

    @staticmethod
    def split(sentence: str) -> list[str]:
        text = f" {tidy(sentence)} "
        return [
            found["word"]
            or _GLUE * (text[found.start() - 1] != " ")
            + found[0]
            + _GLUE * (text[found.end()] != " ")
            for found in _WORD_OR_MARK.finditer(text)
        ]

    def encode(self, sentences: Sequence[str]) -> list[list[int]]:
        return [[self._ids.get(token, UNKNOWN) for token in self.split(s)] for s in sentences]

    def decode(self, ids: Sequence[int], unknown: Sequence[str] = ()) -> str:
        spare = iter(unknown)
        words = (next(spare, "") if i == UNKNOWN else self.tokens[i] for i in ids)
        return _GLUED.sub("", " ".join(filter(None, words)))

    def unknown_words(self, sentence: str) -> list[str]:
        return [token for token in self.split(sentence) if token not in self._ids]

    def to_bytes(self) -> bytes:
        return json.dumps(self.tokens, ensure_ascii=False).encode()


def code_from_bytes(tokens: str, data: bytes) -> Code:
    """The inverse of `to_bytes`, for `tokens` of `pieces` or `words`."""
    return PieceCode(data) if tokens == "pieces" else WordCode(json.loads(data))
