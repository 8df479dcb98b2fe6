import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import raywe
from raywe.errors import InputError
from raywe.lm.prefixes import Predictor
from raywe.text.batching import Sequences
from raywe.text.sentence_codes import END
from raywe.translation.search import Choices, Lattice, Search
from raywe.vectors.neighbours import unit

MEANINGS = {
    "the": ["le", "la", "l"],
    "sees": ["voit"],
    "green": ["vert", "verte"],
    "cat": ["chat"],
    "house": ["maison"],
    "bird": ["oiseau"],
    "bridge": ["pont"],
    "bank": ["banque", "rive"],
    "dog": ["chien"],
}


@pytest.fixture(scope="module", autouse=True)
def only_articles_are_function_words():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("raywe.translation.slots.FILLERS", 3)
        patch.setattr("raywe.translation.slots.DROPPED", 1)
        yield


@pytest.fixture(scope="module")
def alignment():
    """Each word's first translation is a little nearer to it than the others."""
    basis = np.eye(len(MEANINGS) + 1, dtype=np.float32)
    words = [word for translations in MEANINGS.values() for word in translations]
    rows = [
        basis[row] + 0.15 * rank * basis[-1]
        for row, translations in enumerate(MEANINGS.values())
        for rank in range(len(translations))
    ]
    sides = raywe.Vectors(list(MEANINGS), basis[:-1]), raywe.Vectors(words, unit(np.array(rows)))
    return raywe.Alignment(*sides, "en", "fr")


@pytest.fixture(scope="module")
def guided(alignment, toy_model):
    return raywe.GuidedTranslator(alignment, toy_model)


def every_path(lattice, fillers, place=0):
    """The tokens and the summed gains of every way through the slots from `place` on."""
    if place == len(lattice.ids):
        yield [], 0.0
        return

    def fill(at, slot):
        before = [([one], gain + lattice.insert[at]) for one, gain in zip(*fillers, strict=True)]
        choices = zip(lattice.ids[slot], lattice.gains[slot], strict=True)
        pairs = itertools.product([([], 0.0), *before], choices)
        return [([*tokens, one], first + second) for (tokens, first), (one, second) in pairs]

    moves = [(*move, 1) for move in fill(place, place)] + [([], lattice.drop[place], 1)]
    if lattice.swap[place] > -np.inf:
        pairs = itertools.product(fill(place, place + 1), fill(place + 1, place))
        moves += [(a + b, x + y + lattice.swap[place], 2) for (a, x), (b, y) in pairs]
    for tokens, gain, used in moves:
        if gain > -np.inf:
            for rest, more in every_path(lattice, fillers, place + used):
                yield tokens + rest, gain + more


def random_lattice(words, rng):
    ids, gains = rng.integers(4, 18, (words + 1, 2)), rng.normal(size=(words + 1, 2))
    ids[-1], gains[-1, 1] = END, -np.inf
    insert, drop, swap = rng.normal(size=(3, words + 1))
    insert[0] = insert[-1] = drop[-1] = swap[-2:] = -np.inf
    return Lattice(ids, gains, insert, drop, swap)


def test_a_wide_beam_finds_every_path_with_its_exact_score(toy_model):
    rng, fillers = np.random.default_rng(0), Choices(np.array([5]), np.array([0.3]))
    lattices = [random_lattice(words, rng) for words in (3, 2, 0)]
    found = Search(Predictor(toy_model), 0.5, fillers, 200)(lattices)
    for lattice, paths in zip(lattices, found, strict=True):
        tokens, gains = zip(*every_path(lattice, fillers), strict=True)
        lines = Sequences.from_lists([line[:-1] for line in tokens])
        scores = toy_model.log_probabilities(lines)["model"]
        totals = 0.5 * np.add.reduceat(scores, lines.lengths.cumsum() - lines.lengths) + gains
        assert [path.score for path in paths] == pytest.approx(np.sort(totals)[::-1], abs=1e-3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cat sees the house.", "Le chat voit la maison."),
        ("The green house sees the bird.", "La maison verte voit l'oiseau."),
        ("Green cat sees house.", "Le chat vert voit la maison."),
        ("The cat sees the the house.", "Le chat voit la maison."),
        ("THE BIRD SEES THE HOUSE.", "L'OISEAU VOIT LA MAISON."),
        (" The house sees the cat.\r\n\n", " La maison voit le chat.\r\n\n"),
        ("The cat sees the House.", "Le chat voit la maison."),
        ("dog", "chien"),
        ("House", "Maison"),
        ("bank", "banque"),
        ("", ""),
    ],
)
def test_context_picks_forms_and_their_order(guided, text, expected):
    assert guided.translate(text) == expected


KEPT = ["Zyzzyva", "xYz", "1,042.4", "http://cat.com/the", "🙂", "(7)", "\t", "￭", "Zq'z"]


@given(st.lists(st.sampled_from([*KEPT, *MEANINGS]), max_size=8))
def test_all_but_known_words_stays_as_typed_and_in_order(guided, parts):
    translation = guided.translate(" ".join(parts)).replace("l'", "l' ")
    assert [p for p in translation.split(" ") if p in KEPT] == [p for p in parts if p in KEPT]


def test_a_batch_equals_its_sentences_one_by_one(guided):
    texts = ["The bank sees the green bridge.", "cat", "The bird sees Zz, the cat and the house."]
    ranked = guided.nbest(texts, 3)
    assert ranked == [guided.nbest([text], 3)[0] for text in texts]
    assert ranked[0][0] == "La banque voit le pont vert." and len(set(ranked[0])) == 3


def test_a_model_of_the_wrong_language_is_refused(alignment, toy_model):
    with pytest.raises(InputError, match="no model of the target language, en"):
        raywe.translate(alignment, "le chat", lm=toy_model, reverse=True)


def test_bleu_and_the_command_take_a_language_model(cli, alignment, toy, toy_model, tmp_path):
    source, target = "The green house sees the bird.", "La maison verte voit l'oiseau."
    (tmp_path / "pairs.tsv").write_text(f"{source}\t{target}\n")
    assert raywe.evaluate("bleu", alignment, tmp_path / "pairs.tsv").score < 30
    assert raywe.evaluate("bleu", alignment, tmp_path / "pairs.tsv", lm=toy / "model").score == 100
    alignment.save(tmp_path / "en-fr")
    command = "translate", tmp_path / "en-fr", "--lm", toy / "model", "--top", 2, "--scores"
    line, empty = cli(*command, stdin=f"{source}\n\n").stdout.splitlines()
    best, high, _, low = line.split("\t")
    assert (best, empty) == (target, "\t0.0000") and float(high) > float(low)
    result = json.loads(cli(*command, "--json", stdin=source).stdout)
    assert result["scores"] == [pytest.approx([float(high), float(low)], abs=1e-3)]


@pytest.mark.ray
@pytest.mark.slow
def test_the_dictionary_job_trains_and_serves_a_language_model(tmp_path):
    text = "the red dog sees the cat"
    changes = {"lm": {"dim": 32, "epochs": 0.3, "threads": 1}, "translate": [text]}
    run = raywe.run(Path(__file__).parents[2] / "jobs/quickstart.yaml", changes, out=tmp_path)
    assert "rouge chien" in run.alignment.translate(text)
    assert run.translations[text] == run.translate(text)
    assert "chien rouge" in run.translate(text).lower()
