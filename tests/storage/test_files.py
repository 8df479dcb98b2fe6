import gzip
import os
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe import InputError
from raywe.storage import files


@pytest.mark.parametrize(
    "name", ["a.txt", "a.gz", "a.bz2", "a.xz", "a.zst", "a.txt.zip", "a [1].txt"]
)
def test_what_is_written_is_read_back(tmp_path, name):
    path = str(tmp_path / "new folder" / name)
    with files.replace_file(path) as file:
        file.write("un\r\nété".encode())
    assert list(files.read_lines(path)) == ["un", "été"]
    assert files.expand([path]) == [path]
    assert os.listdir(tmp_path / "new folder") == [name]


@given(st.lists(st.text("aé橋\r\x85\u2028", max_size=4), max_size=5), st.integers(1, 7))
def test_chunks_may_end_anywhere(tmp_path_factory, lines, chunk):
    path = tmp_path_factory.mktemp("lines") / "a.txt"
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode("utf-8-sig"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "CHUNK_BYTES", chunk)
        assert list(files.read_lines(str(path))) == lines


def test_concatenated_gzip_members(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"a\n") + gzip.compress(b"b\n"))
    assert list(files.read_lines(str(tmp_path / "a.gz"))) == ["a", "b"]


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst", "zip"])
def test_a_cut_archive_is_an_error(tmp_path, ending):
    path = tmp_path / f"a.{ending}"
    with files.replace_file(str(path)) as file:
        file.write(str(list(range(9000))).encode())
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=f"a.{ending}: "):
        list(files.read_lines(str(path)))


def test_a_zip_as_macos_makes_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.mkdir("texts")
        archive.writestr("__MACOSX/texts/._a.txt", b"\0\5")
        archive.writestr("texts/a.txt", "été")
    assert list(files.read_lines(str(tmp_path / "a.zip"))) == ["été"]


def test_only_abandoned_drafts_of_the_same_file_are_removed(tmp_path):
    path, others = tmp_path / "a", {".b.0123abcd.partial", ".a.notes.partial"}
    for name in (".a.0123abcd.partial", *others):
        (tmp_path / name).touch()
    with files.replace_file(str(path)) as slow:
        slow.write(b"slow")
        with files.replace_file(str(path)) as quick:
            quick.write(b"quick")
    assert (path.read_text(), set(os.listdir(tmp_path))) == ("slow", {"a", *others})


def test_the_longest_name_can_be_written(tmp_path):
    with files.replace_file(str(tmp_path / ("é" * 127))) as file:
        file.write(b"new")
    assert (tmp_path / ("é" * 127)).read_text() == "new"


def test_another_encoding_is_named_by_line(tmp_path):
    (tmp_path / "a").write_bytes(b"one\ncaf\xe9\n")
    with pytest.raises(InputError, match=r"line 2: not valid UTF-8.*--encoding"):
        list(files.read_lines(str(tmp_path / "a")))
    assert list(files.read_lines(str(tmp_path / "a"), "latin-1")) == ["one", "café"]


def test_folders_and_globs(tmp_path):
    for name in ("b.txt", "deep/a.txt", ".DS_Store", "_SUCCESS", ".git/x"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert files.expand([str(tmp_path)]) == [f"{tmp_path}/b.txt", f"{tmp_path}/deep/a.txt"]
    assert files.expand([f"{tmp_path}/*.txt"]) == [f"{tmp_path}/b.txt"]
    with pytest.raises(InputError, match="no such file"):
        files.expand([f"{tmp_path}/*.vec"])


def test_an_input_is_known_through_a_link(tmp_path):
    (tmp_path / "in").touch()
    (tmp_path / "link").symlink_to("in")
    with pytest.raises(InputError, match="also an input"):
        files.refuse_overwriting_inputs(str(tmp_path / "link"), [str(tmp_path / "in")])


def test_replacing_keeps_links_modes_and_pipes(tmp_path):
    private, link, pipe = tmp_path / "private", tmp_path / "link", tmp_path / "pipe"
    private.touch(0o600)
    link.symlink_to(private)
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    for path in link, pipe:
        with files.replace_file(str(path)) as file:
            file.write(b"new")
    assert link.is_symlink() and pipe.is_fifo()
    assert private.read_bytes() == os.read(reader, 9) == b"new"
    assert private.stat().st_mode & 0o777 == 0o600
