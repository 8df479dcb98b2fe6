import numpy as np
import pytest

import raywe

TOPICS, WORDS_IN_TOPIC = 12, 15


@pytest.fixture(scope="session")
def topic_text(tmp_path_factory):
    """Each line draws on one topic's words, among common ones. `c3` is word 3 of topic c."""
    rng, lines = np.random.default_rng(0), []
    for topic in rng.integers(TOPICS, size=8000):
        own = [f"{chr(97 + topic)}{n}" for n in rng.integers(WORDS_IN_TOPIC, size=12)]
        lines.append(
            " ".join(word if rng.random() < 0.7 else f"the{rng.integers(3)}" for word in own)
        )
    path = tmp_path_factory.mktemp("topics") / "topics.txt"
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="session")
def topic_corpus(topic_text):
    return raywe.prepare(topic_text, topic_text.parent / "prepared")


@pytest.fixture(scope="session")
def purity():
    """The share of topic words whose nearest neighbour is of their topic; 0.08 by chance."""

    def measure(vectors):
        words = [word for word in vectors.words if not word.startswith("the")]
        rows = np.array([vectors[word] for word in words])
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        nearest = (rows @ rows.T - 2 * np.eye(len(rows))).argmax(1)
        return np.mean([word[0] == words[i][0] for word, i in zip(words, nearest, strict=True)])

    return measure
