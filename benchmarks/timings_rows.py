"""The rows of timings.py. Each function gives those of one name, for a small or a large input."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from embed import COMMON
from timings_inputs import BIG_DIM, BIG_WORDS, CORPUS_MB, EMBEDDING, LANGUAGES, read_lines

from raywe.hardware import usable_cores

OUT = "OUT"
"""Stands for an empty folder, at the start of a path."""
BIG = f"{BIG_WORDS:,} x {BIG_DIM}"
MODELS = {"small": "10,000 x 100", "large": BIG}
CORPORA = {"small": "captions", "large": f"{CORPUS_MB} MB a side"}


class Call(NamedTuple):
    """A function of timings_calls.py, and the peer whose environment runs it."""

    peer: str
    function: str
    arguments: list


class Requests(NamedTuple):
    """What one client posts to a server that has `model`, one body after another."""

    model: Path
    route: str
    bodies: list[dict]


@dataclass
class Row:
    work: str
    input: str
    verb: str
    arguments: dict
    """The positional ones, under their names in a job file."""
    settings: dict = field(default_factory=dict)
    peer: list[Call] = field(default_factory=list)
    """Their times add up."""
    stdin: Path | None = None
    http: Requests | None = None
    interfaces: tuple[str, ...] = ("command", "job", "python")
    """Of these, a verb gets those that it has."""
    is_first_run: bool = False
    missing: list[str] = field(default_factory=list)
    """The peers that were not found."""


def pick(size, small, large):
    return small if size == "small" else large


def _gensim(text, settings, name="gensim"):
    settings = COMMON | settings | {"threads": usable_cores()}
    return Call("gensim", "embed_peer", [name, text, f"{OUT}/peer.bin", settings])


def _keyed_vectors(*arguments):
    return [Call("gensim", "gensim_vectors", list(arguments))]


def _map(inputs, size, *options):
    sides = [inputs.vectors(lang, size) for lang in ("de", "en")]
    mapped = [f"{OUT}/de.vec", f"{OUT}/en.vec"]
    mapping = ["map_embeddings.py", *options, *sides, *mapped]
    return Call("VecMap", "vecmap", [mapping, _score(inputs, mapped)])


def _score(inputs, sides):
    return ["eval_translation.py", *sides, "--retrieval", "csls", "-d", _test_words(inputs)]


def _test_words(inputs):
    return inputs.data / "dict/de-en.5000-6500.txt"


def _unsupervised(inputs, size):
    """With a tenth of VecMap's default vocabulary, so that the table stays short."""
    fewer = "--vocabulary_cutoff=2000", "--unsupervised_vocab=2000"
    return _map(inputs, size, "--unsupervised", *fewer)


def _ctranslate2(inputs, *files):
    folder = inputs.ctranslate2_setup() / "peers"
    return [Call("CTranslate2", "ctranslate2_model", [folder / "int8", usable_cores(), *files])]


def _posts(model, route, key, items, most, languages):
    pair = dict(zip(("source", "target"), languages, strict=True))
    bodies = [pair | {key: items[at : at + most]} for at in range(0, len(items), most)]
    return Requests(model, route, bodies)


def helps(inputs, size):
    words = pick(size, [], ["train", "seq2seq"])
    command = " ".join([*words, "--help"])
    yield Row(f"`raywe {command}`", "", command, {}, interfaces=("command",))


def first_run(inputs, size):
    if size == "small":
        for row in (*embed(inputs, size), *sentences(inputs, size)):
            row.work, row.is_first_run = f"{row.work}, first run", True
            row.interfaces, row.http = ("command",), None
            yield row


def prepare(inputs, size):
    text = inputs.tokens("de", megabytes := pick(size, 1, CORPUS_MB))
    settings, peer = {"out": f"{OUT}/de", "phrases": 1}, [_gensim(text, {}, "phrases")]
    yield Row("Prepare, with phrases", f"{megabytes} MB", "prepare", {"text": text}, settings, peer)


def embed(inputs, size):
    text = inputs.tokens("de", megabytes := pick(size, 1, CORPUS_MB))
    settings, peer = EMBEDDING | {"out": f"{OUT}/de"}, [_gensim(text, EMBEDDING)]
    yield Row("Skip-gram", f"{megabytes} MB", "embed", {"corpus": text}, settings, peer)


def subwords(inputs, size):
    text = inputs.tokens("ko", megabytes := pick(size, 1, 10))
    shared = {"dim": 100, "epochs": pick(size, 5, 2), "sample": 1e-4, "lr": 0.05}
    theirs = COMMON | shared | {"threads": usable_cores()}
    peer = [Call("fastText", "fasttext_training", [text, f"{OUT}/peer.bin", theirs])]
    settings = shared | {"subwords": True, "out": f"{OUT}/ko"}
    yield Row("Subwords", f"{megabytes} MB", "embed", {"corpus": text}, settings, peer)


def _align(inputs, size, work, settings, peer):
    sides = {"source": inputs.vectors("de", size), "target": inputs.vectors("en", size)}
    settings |= {"out": f"{OUT}/de-en", "test_dictionary": _test_words(inputs)}
    return Row(work, CORPORA[size], "align", sides, settings, [peer])


def supervised(inputs, size):
    seeds = inputs.data / "dict/de-en.0-5000.txt"
    settings = {"method": "supervised", "dictionary": seeds, "refine": 0}
    peer = _map(inputs, size, "--supervised", seeds)
    yield _align(inputs, size, "Align, supervised", settings, peer)


def align(inputs, size):
    yield _align(inputs, size, "Align, unsupervised", {}, _unsupervised(inputs, size))


def job(inputs, size):
    sides = {"source": "de", "target": "en"}
    corpora = {name: inputs.corpus(lang, size) for name, lang in sides.items()}
    settings = {name: {"lang": lang, "corpus": corpora[name]} for name, lang in sides.items()}
    settings |= {"embed": EMBEDDING, "evaluate": {"dictionary": _test_words(inputs)}}
    peer = [*(_gensim(text, EMBEDDING) for text in corpora.values()), _unsupervised(inputs, size)]
    yield Row("The whole job", CORPORA[size], "run", {}, settings | {"out": f"{OUT}/job"}, peer)


def lexicon(inputs, size):
    from raywe import load

    model = inputs.alignment(size) if size == "small" else inputs.big_alignment()
    loaded = load(model)
    words, languages = loaded.source.words, (loaded.source_lang, loaded.target_lang)
    row = Row("Lexicon", f"{len(words):,} words", "lexicon", {"alignment": model})
    row.settings = {"out": f"{OUT}/lexicon.tsv"}
    row.http = _posts(model, "/words", "words", words, 1000, languages)
    yield row


def similar(inputs, size):
    arguments = {"model": inputs.model("de", size), "words": "regierung"}
    peer = _keyed_vectors(inputs.gensim_model("de", size), "most_similar", ["regierung"])
    yield Row("Neighbours of a word", MODELS[size], "similar", arguments, peer=peer)


def words(inputs, size):
    def row(name, model, text, languages):
        posts = _posts(model, "/translate", "q", read_lines(text), 10, languages)
        return Row("Translate by words", name, "translate", {"": model}, stdin=text, http=posts)

    if size == "small":
        model = inputs.big_alignment()
        yield row(f"a word; {BIG}", model, model.with_name("word.txt"), ("xa", "xb"))
    else:
        yield row("4 MB", inputs.alignment(size), inputs.text("de", 4), LANGUAGES[size])


def _evaluate(task, name, model, files, peer=()):
    arguments = {"task": task, "model": model, "files": files}
    return Row(f"Evaluate {task}", name, "evaluate", arguments, peer=list(peer))


def evaluate(inputs, size):
    questions = inputs.analogies(10)
    peer = _keyed_vectors(inputs.gensim_model("en", size), "evaluate_word_analogies", [questions])
    yield _evaluate("analogy", MODELS[size], inputs.model("en", size), questions, peer)

    ratings = inputs.ratings()
    peer = _keyed_vectors(inputs.gensim_model("de", size), "evaluate_word_pairs", [ratings])
    yield _evaluate("similarity", MODELS[size], inputs.model("de", size), ratings, peer)

    model = inputs.alignment(size)
    sides = [model.with_name(f"{side}.vec") for side in ("source", "target")]
    peer = [Call("VecMap", "vecmap", [_score(inputs, sides)])]
    yield _evaluate("bli", CORPORA[size], model, _test_words(inputs), peer)

    for task, count in ("retrieval", pick(size, 100, 29_000)), ("bleu", pick(size, 100, 5000)):
        pairs = [inputs.captions(lang, count) for lang in ("de", "en")]
        yield _evaluate(task, f"{count:,} pairs", inputs.alignment("large"), pairs)
    megabytes, count = pick(size, (0.01, 100), (1, 4000))
    yield _evaluate("perplexity", f"{megabytes} MB", inputs.lm(), inputs.text("de", megabytes))
    yield _evaluate("tagging", f"{count:,} sentences", inputs.tagger(), inputs.tagged(count))


def convert(inputs, size):
    model, theirs = inputs.model("de", size), inputs.gensim_model("de", size)
    for ending in ".vec", ".bin":
        file, out = inputs.vector_file(size, ending), f"{OUT}/de{ending}"
        yield Row(f"Load {ending}", MODELS[size], "info", {"": file}, peer=_keyed_vectors(file))
        peer = _keyed_vectors(theirs, "save_word2vec_format", [out], {"binary": ending == ".bin"})
        arguments = {"model": model, "out": out}
        yield Row(f"Export {ending}", MODELS[size], "convert", arguments, peer=peer)


def plot(inputs, size):
    settings = {"out": f"{OUT}/de.png", "top": pick(size, 60, 500)}
    name = f"{settings['top']} words of {MODELS[size]}"
    yield Row("Plot", name, "plot", {"model": inputs.model("de", size)}, settings)


def seq2seq(inputs, size):
    count = pick(size, 500, 3000)
    settings = {"source": inputs.captions("de", count), "target": inputs.captions("fr", count)}
    settings |= {"epochs": 1, "batch_tokens": 1024, "validations": 1, "out": f"{OUT}/de-fr"}
    settings |= {"dropout": 0.1, "dropout_epochs": 0, "label_smoothing": 0}
    peer = [Call("JoeyNMT", "joeynmt_epoch", [inputs.joeynmt_setup(count) / "peers"])]
    yield Row("Train a translator", f"{count:,} pairs", "train seq2seq", {}, settings, peer)


def sentences(inputs, size):
    count, model = pick(size, 10, 2000), inputs.translator()
    text, peer = inputs.captions("en", count), _ctranslate2(inputs, inputs.pieces("en", count))
    row = Row("Translate", f"{count:,} sentences", "translate", {"": model}, {}, peer, text)
    row.http = _posts(model, "/translate", "q", read_lines(text), 128, ("en", "de"))
    yield row


def rescore(inputs, size):
    count = pick(size, 10, 2000)
    settings = {"source": inputs.captions("en", count), "nbest": inputs.nbest(count)}
    peer = _ctranslate2(inputs, inputs.pieces("en", count), inputs.pieces("de", count))
    yield Row("Rescore", f"{count:,} pairs", "rescore", {"": inputs.translator()}, settings, peer)


def lm(inputs, size):
    megabytes, lines = pick(size, (0.1, 1), (1, 100))
    text, settings = inputs.text("de", megabytes), {"epochs": 1, "out": f"{OUT}/lm"}
    yield Row("Train a language model", f"{megabytes} MB", "train lm", {"text": text}, settings)
    yield Row(
        "Generate",
        f"{lines} line" + "s" * (lines > 1),
        "generate",
        {"": inputs.lm()},
        {"lines": lines},
    )


def tagger(inputs, size):
    count, tagged = pick(size, (200, 10), (4000, 10_000))
    data, settings = {"data": inputs.tagged(count)}, {"epochs": 2, "out": f"{OUT}/tagger"}
    yield Row("Train a tagger", f"{count:,} sentences", "train tagger", data, settings)
    text = inputs.captions("en", tagged)
    yield Row("Tag", f"{tagged:,} sentences", "tag", {"": inputs.tagger()}, stdin=text)


def serve(inputs, size):
    model = inputs.alignment(size) if size == "small" else inputs.big_alignment()
    yield Row("Serve, until it answers", pick(size, "captions", BIG), "serve", {"": model})


ROWS = {"help": helps} | {
    rows.__name__.replace("_", "-"): rows
    for rows in (
        *(first_run, prepare, embed, subwords, supervised, align, job, lexicon, similar, words),
        *(evaluate, convert, plot, seq2seq, sentences, rescore, lm, tagger, serve),
    )
}
