import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raywe
from raywe.errors import InputError
from raywe.kernels.products import HAS_VNNI
from raywe.seq2seq.torch_search import log_probabilities
from raywe.seq2seq.translator import KIND, Translator
from raywe.storage.artifact import Artifact, write_artifact


@pytest.fixture(scope="module")
def model(trained):
    return raywe.load(trained)


def test_layout_addresses_and_unknown_symbols_pass_through(model):
    text = " old dog 🙂 red ∑ cat\n\nhttps://example.org/a 猫 runs\t€ 12"
    expected = " Hund alt 🙂 rot ∑ Katze\n\nhttps://example.org/a 猫 läuft\t€ 12"
    assert model.translate([text, "", "  "]) == [expected, "", "  "]


def test_unknown_marks_are_kept_and_invisible_ones_change_nothing(model):
    assert model.translate("[old dog] *cat* \ud83d") == "[Hund alt] *Katze* \ud83d"
    assert model.translate("\ufeffold d\xadog\u200b") == "Hund alt"


def test_a_new_kind_of_quote_becomes_the_known_kind(model):
    respellings = replace(model.languages, alphabet='ab’"“').abilities.respellings
    assert "a'b “a” b…".translate(respellings) == 'a’b “a" b...'


def test_a_bare_string_is_not_taken_for_a_list_of_letters(model):
    for call in (model.search, lambda text: model.nbest(text, 2), model.sentence_vectors):
        with pytest.raises(InputError, match="list of strings"):
            call("old dog")


def test_long_input_is_not_cut_off(model):
    assert model.translate("old dog\t" * 3000) == "Hund alt\t" * 3000


@settings(max_examples=15)
@given(st.text(max_size=30))
def test_any_text_keeps_its_lines(model, text):
    assert model.translate(text).count("\n") == text.count("\n")


def test_the_batch_has_no_say(model, toy_test):
    assert model.translate(toy_test[0]) == model.translate(toy_test[0], batch_size=1)


def test_threads_have_no_say(model, toy_test, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    alone, scores = model.search(toy_test[0]), model.score(*toy_test)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert model.score(*toy_test) == scores
    assert model.search(toy_test[0], batch_size=25) == alone
    assert model.search(toy_test[0][:2]) == alone[:2]
    assert model.search([]) == model.score([], []) == []


def test_fp32_has_the_scores_of_torch_and_integers_are_near(model):
    sources, targets = ["old cat runs", "dog"], ["Katze alt", "Hund sieht rot rot"]
    sides = (model._encoded(side, "source").padded(np.r_[0, 1]) for side in (sources, targets))
    expected = log_probabilities(model.networks, *sides).tolist()
    exact, usual, rough = (
        [score for score, _ in model.score(sources, targets, precision)]
        for precision in ("fp32", "auto", "int8")
    )
    assert exact == pytest.approx(expected, abs=1e-4)
    assert usual == pytest.approx(expected, abs=1e-2)
    assert rough == pytest.approx(expected, abs=1)
    assert (rough != usual != exact) == HAS_VNNI
    found, in_fp32 = model.search(sources), model.search(sources, precision="fp32")
    assert (found != in_fp32) == HAS_VNNI
    for (ours, *_), (theirs, *_) in zip(found, in_fp32, strict=True):
        assert ours == (theirs.text, pytest.approx(theirs.score, abs=0.02))
    with pytest.raises(InputError, match="precision"):
        model.score(sources, targets, "int4")


def test_a_wide_transformer_searches_in_int16(model, monkeypatch):
    monkeypatch.setattr("raywe.seq2seq.translator.INT8_WIDTH", model.shapes[0].width - 1)
    assert model.search(["old cat runs"]) == model.search(["old cat runs"], precision="int16")


def test_text_in_place_of_a_second_model_is_explained(trained, command):
    assert "standard input" in command("translate", trained, "the dog", status=2).err


def test_a_transformer_on_a_cpu_imports_no_torch(trained, lists):
    program = """if True:
        import raywe, sys
        model, *lists = sys.argv[1:]
        print(raywe.translate([model, model], "old dog", device="cpu"))
        print(raywe.rescore(model, *lists, device="cpu")[0][0].text, "torch" in sys.modules)
    """
    printed = subprocess.check_output([sys.executable, "-c", program, trained, *lists], text=True)
    assert printed == "Hund alt\nHund alt False\n"


def test_sides_with_tokens_of_their_own_are_read_back(toy_job, tmp_path):
    words = raywe.train_seq2seq(
        **toy_job | {"tokens": "words", "target_vocab_size": 7, "epochs": 1}, out=tmp_path
    )
    stored, sentences = raywe.load(tmp_path), ["old dog", "cat"]
    assert stored.search(sentences) == words.search(sentences)
    assert (stored.sentence_vectors(sentences) == words.sentence_vectors(sentences)).all()


@pytest.mark.parametrize("change", [{"dim": 64}, {"layers": 3}, {"feed_forward": 8}])
def test_weights_that_do_not_fit_never_reach_a_kernel(model, tmp_path, change):
    with write_artifact(tmp_path, KIND) as writer:
        model.write(writer)
        writer.meta["networks"][0] |= change
    with pytest.raises(InputError, match=r"weights-0\.safetensors does not fit"):
        Translator.read(Artifact(tmp_path), "cpu")


def test_search_scores_agree_with_forced_scores(model):
    (ranked,) = model.search(["old cat runs"], beam=4, precision="int16")
    assert ranked[0].text == "läuft Katze alt"
    assert [one.score for one in ranked] == sorted((one.score for one in ranked), reverse=True)
    ((log_probability, length),) = model.score(["old cat runs"], [ranked[0].text])
    assert ranked[0].score == pytest.approx(log_probability / length, abs=1e-4)
    assert model.nbest(["old cat runs"], 3, beam=4, precision="int16") == [
        [one.text for one in ranked[:3]]
    ]


def test_an_ensemble_is_saved_whole_and_needs_the_same_tokens(model, toy_job, tmp_path):
    other = raywe.train_seq2seq(**toy_job | {"arch": "lstm", "epochs": 1, "seed": 2})
    ensemble = Translator.ensemble([model, other])
    ensemble.save(tmp_path)
    assert raywe.load(tmp_path).search(["red cat"]) == ensemble.search(["red cat"])
    assert ensemble.search(["red cat"]) != model.search(["red cat"])
    words = raywe.train_seq2seq(**toy_job | {"tokens": "words", "epochs": 0.1})
    with pytest.raises(InputError, match="model 2 has other tokens"):
        Translator.ensemble([model, words])


def test_a_model_of_format_1_still_translates():
    model = raywe.load(Path(__file__).parents[1] / "storage" / "format1" / "seq2seq")
    assert model.translate(["cat", "old dog"]) == ["Katze", "Hund alt"]


def test_evaluate_and_plot(trained, toy, tmp_path):
    source, target = toy / "test.en", toy / "test.de"
    assert raywe.evaluate("bleu", trained, [source, target]).score > 90
    from raywe.pipelines.plot import plot

    bands = plot(trained, tmp_path / "bleu.svg", source=source, target=target)
    assert [band.split()[0] for band in bands] == ["1", "2", "3", "4"]
    assert "words in the source" in (tmp_path / "bleu.svg").read_text()
    plot(trained, tmp_path / "pca.svg", words=["cat sees dog", "dog sees cat", "old dog"])
    assert "dog sees cat" in (tmp_path / "pca.svg").read_text()


@pytest.fixture
def lists(tmp_path):
    (tmp_path / "source").write_text("old dog\n\nred cat\n")
    (tmp_path / "nbest").write_text(
        "2 ||| Katze rot ||| LM0= -2 ||| -2\r\n"
        "0 ||| alt Hund  ||| LM0= -1 ||| -1 ||| 0-0 1-1\r\n"
        "0 ||| Hund alt ||| LM0= -1.5 ||| -1.5\r\n\r\n",
        "utf-8-sig",
    )
    return tmp_path / "source", tmp_path / "nbest"


def test_rescoring_averages_both_scores(trained, model, lists, tmp_path):
    first, blank, last = raywe.rescore(trained, *lists, tmp_path / "out")
    assert ([e.text for e in first], blank, len(last)) == (["Hund alt", "alt Hund"], [], 1)
    ((own, _),) = model.score(["old dog"], ["Hund alt"])
    assert first[0].score == pytest.approx((own - 1.5) / 2, abs=1e-4)
    written = (tmp_path / "out").read_text().splitlines()
    assert written[1].startswith("0 ||| alt Hund ||| LM0= -1 Seq2Seq0= -")
    assert written[1].endswith(" ||| 0-0 1-1")
    assert raywe.rescore(trained, *lists, weight=0)[0][0].text == "alt Hund"


def test_the_rescore_command_gives_a_line_for_each_line(cli, trained, lists):
    done = cli("rescore", trained, "--source", lists[0], "--nbest", lists[1], "--best", "--json")
    assert json.loads(done.stdout)["lines"] == ["Hund alt", "", "Katze rot"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 ||| Hund", "expected number"),
        ("3 ||| Hund ||| ||| 1", "is for sentence 3, but the source has 3 lines"),
        ("-1 ||| Hund ||| ||| 1", "the sentence number"),
        ("0 ||| Hund ||| ||| nan", "the score 'nan'"),
    ],
)
def test_a_bad_list_is_named_by_line(trained, lists, line, cause):
    lists[1].write_text(f"0 ||| Hund ||| ||| 1\n{line}\n")
    with pytest.raises(InputError, match=f"nbest, line 2: {cause}"):
        raywe.rescore(trained, *lists)
