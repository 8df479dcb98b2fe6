import pytest

from raywe.pipelines.seq2seq import train_seq2seq


@pytest.mark.parametrize("arch", ["transformer", "attention", "lstm"])
def test_each_architecture_learns_to_reverse_and_translate(arch, toy_job, toy_test):
    model = train_seq2seq(**toy_job | {"arch": arch, "epochs": 30, "lr": 0.01})
    assert sum(map(str.__eq__, model.translate(toy_test[0]), toy_test[1])) >= 54
