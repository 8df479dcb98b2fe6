import pytest

from raywe import InputError
from raywe.pipelines.run import load_job

JOB = "kind: embed\ncorpus: no\nlr: 1e-4\nmax_words: 200_000\n"


@pytest.mark.parametrize("out", ["no", "2024", "007", "2024_05", "2024-05-01", "2024-13-45"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_names_stay_as_typed_and_numbers_are_numbers(tmp_path, out, encoding):
    (tmp_path / "j.yaml").write_text(f"{JOB}out: {out}\n", encoding, newline="\r\n")
    _, job = load_job(tmp_path / "j.yaml")
    assert (job.corpus, job.out, job.lr, job.max_words) == (["no"], out, 1e-4, 200_000)
    assert load_job(tmp_path / "j.yaml", [f"column={out}x", f"out={out}"])[1].out == out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("epoch: 3", "unknown setting 'epoch'; did you mean 'epochs'"),
        ("lr: 2", "line 5: .*duplicate key"),
        ("\tdim: 2", "line 5: not valid YAML"),
        ("dim: !!int x", "not valid YAML"),
        ("dim: {{size}}", "not valid YAML|dim: "),
        ("out: !!python/name:os.getcwd", "line 5: not valid YAML"),
    ],
)
def test_faults_are_named(tmp_path, line, message):
    (tmp_path / "j.yaml").write_text(JOB + line)
    with pytest.raises(InputError, match=message):
        load_job(tmp_path / "j.yaml")


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"j\.yaml: no such file.* dictionary, embed"):
        load_job(tmp_path / "j.yaml")


def test_a_ready_job_runs_by_name_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "embed").mkdir()
    assert load_job("embed", ["corpus=a.txt"])[1].corpus == ["a.txt"]
    (tmp_path / "quickstart").write_text(f"{JOB}out: x")
    assert load_job("quickstart")[0] != "dictionary"
