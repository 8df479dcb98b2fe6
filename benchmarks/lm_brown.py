"""The Brown corpus as Bengio et al. (2003) prepared it, from NLTK's brown.zip.

    python benchmarks/lm_brown.py brown.zip data/brown

Tokens keep their case, and punctuation counts. A line is a paragraph, so that a line's end stands
for the paper's paragraph mark. The first 800,000 tokens are for training, the next 200,000 for
validation and the rest for testing. Words seen up to three times in all become one symbol.
"""

import re
import sys
import zipfile
from collections import Counter
from pathlib import Path

ENDS = {"train": 800_000, "valid": 1_000_000, "test": float("inf")}


def paragraphs(archive):
    with zipfile.ZipFile(archive) as texts:
        for name in sorted(filter(re.compile(r".*/c[a-r]\d\d").fullmatch, texts.namelist())):
            for paragraph in re.split(r"\n\s*\n", texts.read(name).decode("latin-1")):
                if words := [tagged.rpartition("/")[0] for tagged in paragraph.split()]:
                    yield words


def write_files(archive, folder):
    folder.mkdir(parents=True, exist_ok=True)
    parts, counts, position = {name: [] for name in ENDS}, Counter(), 0
    for words in paragraphs(archive):
        parts[next(name for name, end in ENDS.items() if position < end)].append(" ".join(words))
        counts.update(words)
        position += len(words) + 1
    parts["vocabulary"] = [word for word, count in counts.items() if count > 3]
    for name, lines in parts.items():
        (folder / f"{name}.txt").write_text("\n".join([*lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    write_files(*map(Path, sys.argv[1:]))
