from hypothesis import given
from hypothesis import strategies as st

from raywe.vectors.word_index import PASSES, WordIndex

WORDS = st.text("abc", max_size=3)


@given(st.lists(WORDS), st.lists(st.tuples(st.lists(WORDS), WORDS), min_size=2 * PASSES))
def test_rows_are_those_of_a_plain_search_whatever_was_asked_before(words, calls):
    index = WordIndex(words)
    for expected, other in calls:
        index.expect(iter(expected))
        for word in *expected, other:
            assert index.get(word) == (words.index(word) if word in words else None)
