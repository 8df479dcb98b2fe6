"""What timings.py runs on. Each input is made when first needed, and kept for later runs."""

import functools
import gzip
import itertools
import re
import shutil
import zipfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import raywe
from raywe.hardware import usable_cores
from raywe.text.tokenize import Tokenizer

BIG_WORDS, BIG_DIM = 200_000, 300
EMBEDDING = {"dim": 100, "epochs": 5, "sample": 1e-3, "lr": 0.025}
LANGUAGES = {"small": ("deu", "eng"), "large": ("de", "en")}
"""Two codes for each language, so that one server can hold both alignments."""
CORPUS_MB = 24


def kept(ending=""):
    """Make `method(self, path, *key)`, which writes `path`, into `method(self, *key) -> path`."""

    def decorate(method):
        @functools.wraps(method)
        def made(self, *key):
            name = "-".join(map(str, (method.__name__, *key)))
            path = self.folder / name / f"{method.__name__}{ending}"
            if not (mark := path.with_name(".whole")).exists():
                shutil.rmtree(path.parent, ignore_errors=True)
                path.parent.mkdir(parents=True)
                method(self, path, *key)
                mark.touch()
            return path

        return made

    return decorate


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def read_lines(path):
    return path.read_text("utf-8").splitlines()


def grow(vectors, count):
    """Add rows that each mix three real ones. Four decimals, as in fastText's files."""
    rng, extra = np.random.default_rng(0), count - len(vectors)
    mixed = sum(vectors.matrix[rng.integers(len(vectors), size=extra)] for _ in range(3)) / 3**0.5
    words = vectors.words + [f"mixed{n}" for n in range(extra)]
    return raywe.Vectors(words, np.concatenate([vectors.matrix, mixed]).round(4))


class Inputs:
    def __init__(self, data: Path, folder: Path, translator: Path | None) -> None:
        self.data, self.folder, self._translator = data, folder, translator

    def _rows(self, lang, megabytes, spell=str):
        batches = pq.ParquetFile(self.data / f"mono/{lang}.parquet").iter_batches(1000)
        left = megabytes * 1e6
        for row in (row for batch in batches for row in batch["text"].to_pylist()):
            line = spell(row)
            if (left := left - len(line.encode()) - 1) < 0:
                return
            yield line

    @kept(".txt")
    def text(self, path, lang, megabytes):
        write_lines(path, self._rows(lang, megabytes, lambda row: " ".join(row.split())))

    @kept(".txt")
    def tokens(self, path, lang, megabytes):
        """Tokenised, so that gensim and fastText see the same words."""
        split = Tokenizer()
        write_lines(path, self._rows(lang, megabytes, lambda row: " ".join(split(row))))

    @kept(".txt")
    def captions(self, path, lang, count):
        """The last `count` of Multi30k's training sentences."""
        packed = self.data / f"parallel/multi30k/train.{lang}.gz"
        write_lines(path, gzip.decompress(packed.read_bytes()).decode().split("\n")[:-1][-count:])

    @kept(".txt")
    def caption_tokens(self, path, lang):
        split = Tokenizer()
        write_lines(path, (" ".join(split(s)) for s in read_lines(self.captions(lang, 29_000))))

    @kept(".txt")
    def word(self, path, word):
        write_lines(path, [word])

    def corpus(self, lang, size):
        return self.caption_tokens(lang) if size == "small" else self.tokens(lang, CORPUS_MB)

    @kept(".vec")
    def vectors(self, path, lang, size):
        raywe.embed(self.corpus(lang, size), **EMBEDDING).save(path)

    @kept()
    def alignment(self, path, size):
        """With its mapped vectors beside it, for VecMap."""
        source, target = LANGUAGES[size]
        sides = self.vectors("de", size), self.vectors("en", size)
        seeds = {"method": "supervised", "dictionary": self.data / "dict/de-en.0-5000.txt"}
        made = raywe.align(*sides, path, source_lang=source, target_lang=target, **seeds)
        made.source.save(path.with_name("source.vec"))
        made.target.save(path.with_name("target.vec"))

    @kept()
    def big_alignment(self, path):
        """With a word that it knows beside it."""
        from serving import generate_alignment

        generate_alignment(path, BIG_WORDS, BIG_DIM)
        write_lines(path.with_name("word.txt"), raywe.load(path).source.words[-1:])

    @kept()
    def model(self, path, lang, size):
        if size == "small":
            vectors = raywe.load(self.vectors(lang, "large")).head(10_000)
        else:
            settings = EMBEDDING | {"dim": BIG_DIM, "epochs": 1}
            vectors = grow(raywe.embed(self.corpus(lang, size), **settings), BIG_WORDS)
        vectors.save(path)

    def vector_file(self, size, ending):
        model = self.model("de", size)
        if not (path := model.with_suffix(ending)).exists():
            raywe.convert(model, path)
        return path

    @kept(".kv")
    def gensim_model(self, path, lang, size):
        from gensim.models import KeyedVectors

        ours = raywe.load(self.model(lang, size))
        theirs = KeyedVectors(ours.dim)
        theirs.add_vectors(ours.words, ours.matrix)
        theirs.save(str(path), separately=["vectors"])

    @kept(".txt")
    def analogies(self, path, every):
        lines = read_lines(self.data / "eval/questions-words.txt")
        write_lines(path, (line for n, line in enumerate(lines) if ":" in line or n % every == 0))

    @kept(".tsv")
    def ratings(self, path):
        """With tabs, which gensim needs."""
        lines = read_lines(self.data / "eval/monolingual/de/DE_SIMLEX-999.txt")
        write_lines(path, ("\t".join(line.split()) for line in lines if len(line.split()) == 3))

    @kept(".tsv")
    def tagged(self, path, count):
        """Sentences of the Brown corpus, with the first two letters of each tag."""
        with zipfile.ZipFile(self.data / "tagging/brown.zip") as texts:
            names = sorted(filter(re.compile(r".*/c[a-r]\d\d").fullmatch, texts.namelist()))
            lines = (line for name in names for line in texts.read(name).decode().splitlines())
            sentences = list(itertools.islice(filter(None, map(str.split, lines)), count))
        rows = ((word.rpartition("/") for word in sentence) for sentence in sentences)
        write_lines(path, ("".join(f"{w}\t{tag[:2]}\n" for w, _, tag in row) for row in rows))

    @kept()
    def tagger(self, path):
        raywe.train_tagger(self.tagged(2000), path, epochs=2)

    @kept()
    def lm(self, path):
        raywe.train_lm(self.text("de", 1), path, epochs=1)

    @kept()
    def own_translator(self, path):
        raywe.train_seq2seq(
            self.captions("en", 29_000), self.captions("de", 29_000), path, epochs=5
        )

    def translator(self):
        return self._translator or self.own_translator()

    def _hand_over(self, folder, shape, languages, texts):
        from seq2seq import hand_over

        setup = Namespace(work=folder, threads=usable_cores(), updates=10**6)
        return hand_over(setup, shape, languages, texts)

    @kept()
    def joeynmt_setup(self, path, count):
        """The folder `peers` in `path` holds the pieces that raywe would learn."""
        from seq2seq import prepare

        from raywe.config.seq2seq import Seq2SeqSettings
        from raywe.seq2seq.languages import Languages
        from raywe.text.parallel import ParallelText

        text = ParallelText([str(self.captions(lang, count)) for lang in ("de", "fr")])
        languages, sides = Languages.read(prepare(text, None, path / "pairs")), text.read()
        names = "train.en", "train.de", "val.en", "val.de"  # Source and target, whatever they are.
        texts = dict(zip(names, [*sides, *(side[:10] for side in sides)], strict=True))
        self._hand_over(path, Seq2SeqSettings(), languages, texts)

    @kept()
    def ctranslate2_setup(self, path):
        """The folder `peers` in `path` holds the translator's weights."""
        path.mkdir()
        model = raywe.load(self.translator())
        folder = self._hand_over(path, model.shapes[0], model.languages, {})
        np.savez(folder / "weights.npz", **model.members[0].weights)

    @kept(".txt")
    def pieces(self, path, lang, count):
        code = raywe.load(self.translator()).languages.source
        ids, tokens = code.encode(read_lines(self.captions(lang, count))), code.tokens
        write_lines(path, (" ".join(tokens[n] for n in row) for row in ids))

    @kept(".txt")
    def nbest(self, path, count):
        """One translation for each sentence, so that a peer that scores pairs has equal work."""
        lines = read_lines(self.captions("de", count))
        write_lines(path, (f"{n} ||| {line} ||| ||| 0" for n, line in enumerate(lines)))
