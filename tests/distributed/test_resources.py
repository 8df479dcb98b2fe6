import pytest
from hypothesis import given
from hypothesis import strategies as st

from raywe.distributed import resources

NODES = st.fixed_dictionaries({"CPU": st.integers(1, 64), "GPU": st.integers(0, 8)})


def share_on(nodes, workers, device="auto"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resources, "grow_for", lambda *_: None)
        patch.setattr(resources, "living_nodes", lambda: nodes)
        return resources.share_out(workers, device)


@pytest.mark.parametrize(
    ("nodes", "workers", "expected"),
    [
        ([{"CPU": 8}], 2, ("cpu", 4, {"CPU": 4})),
        ([{"CPU": 2}], 6, ("cpu", 1, {"CPU": 0.3333})),
        ([{"CPU": 2}, {"CPU": 16, "GPU": 1}], 4, ("cuda", 4, {"CPU": 4, "GPU": 0.25})),
        ([{"CPU": 48, "GPU": 4}, {"CPU": 4, "GPU": 1}], 5, ("cuda", 4, {"CPU": 4, "GPU": 1})),
    ],
)
def test_workers_get_the_most_that_all_can_have(nodes, workers, expected):
    assert share_on(nodes, workers) == expected


@given(st.lists(NODES, min_size=1, max_size=4), st.integers(1, 40))
def test_every_worker_finds_a_node(nodes, workers):
    needs, free = share_on(nodes, workers).resources, [dict(node) for node in nodes]
    for _ in range(workers):
        roomy = [has for has in free if all(has[name] > n - 1e-9 for name, n in needs.items())]
        assert roomy
        roomy[0].update({name: roomy[0][name] - n for name, n in needs.items()})
