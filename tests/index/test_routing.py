"""The parts of the default index, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cbir_faiss as cbir
from cbir_faiss.index import levels, routing
from cbir_faiss.index.shortlist import Effort


def clustered(count, seed=0):
    random = np.random.default_rng(seed)
    centres = np.random.default_rng(99).normal(size=(200, 32))
    return (centres[random.integers(200, size=count)] + 0.5 * random.normal(size=(count, 32))).astype(np.float32)


@given(st.lists(st.floats(-1e6, 1e6, width=32).map(lambda value: round(value, 1)), min_size=1), st.integers(1, 40))
def test_the_leading_scores_include_the_highest_and_their_ties(values, count):
    scores = np.array(values, np.float32)
    last = np.sort(scores)[::-1][:count][-1]
    assert set(np.flatnonzero(scores >= last)) <= set(places := levels.leading(scores, count))
    assert sorted(ordered := levels.in_order(scores, places)) == sorted(places)
    assert np.diff(scores[ordered]).max(initial=0) <= np.ptp(scores[places]) / len(places)


@pytest.fixture(scope="module")
def router():
    return routing.trained_router(clustered(40_000), 4000)


def test_grouped_lists_are_chosen_nearly_as_if_all_were_scored(router):
    queries = clustered(200, 1)
    exact = queries @ router.centres.T + router.biases
    lists, scores = router.choose(queries, 30)
    assert len(router.groups) > 200
    assert scores == pytest.approx(np.take_along_axis(exact, lists, axis=1), abs=0.5)
    best = np.argsort(-exact, axis=1)[:, :10]
    assert (best[:, :, None] == lists[:, None]).any(axis=2).mean() > 0.99


def test_further_choices_reach_every_list_once(router):
    query = clustered(1, 2)
    first = router.choose(query, 100)[0]
    assert sorted([*first[0], *router.choose(query, 5000, first)[0][0]]) == list(range(4000))


@given(st.lists(st.integers(-50, 50), min_size=1), st.integers(1, 12), st.integers(0, 40))
def test_the_count_within_a_margin_of_the_best(values, leaders, margin):
    scores = np.array(values, np.float32)
    level = np.sort(scores)[-leaders:].mean() - margin - 1e-3
    assert levels.count_within(scores, leaders, margin + 1e-3) == (scores > level).sum()


def test_a_margin_gives_more_lists_to_a_query_between_the_clusters(router):
    inside, between = clustered(50, 4), 0.1 * clustered(50, 5)
    lists, _, counts = routing.chosen(np.vstack([inside, between]), router.table, 80, 40, 3.0, routing.NO_LISTS)
    assert ((lists >= 0).sum(axis=1) == counts).all() and counts.min() >= 20 and counts.max() <= 240
    assert counts[50:].mean() > 3 * counts[:50].mean()


@pytest.mark.parametrize("metric", ["euclidean", "spatial"])
def test_a_batch_finds_what_its_queries_find_alone(metric):
    index, queries = cbir.MetricIndex.over(metric, np.abs(clustered(12_000))), np.abs(clustered(300, 6))
    together = index.search(queries)[1]
    assert index.shortlist.settings.margins[10] > 0
    assert (together == np.vstack([index.search(query)[1] for query in queries])).all()


def test_a_repeated_search_sees_every_change():
    rows = clustered(12_001)
    index = cbir.MetricIndex("euclidean", 32)
    index.add(rows[:-1])
    assert index.search(rows[-1], 1)[0][0, 0] > 0
    index.add(rows[-1])
    assert index.search(rows[-1], 1)[1].tolist() == [[12_000]]
    index.build()
    assert index.search(rows[-1], 1)[1].tolist() == [[12_000]]
    index.remove([12_000])
    assert index.search(rows[-1], 1)[0][0, 0] > 0


def test_rows_that_are_all_alike_can_be_routed():
    router = routing.trained_router(np.ones((9000, 32), np.float32), 300)
    assert len(set(router.choose(np.zeros((1, 32), np.float32), 300)[0][0])) == 300


def test_a_row_in_two_lists_is_proposed_once():
    index = cbir.MetricIndex.over("euclidean", clustered(12_000))
    index.build()
    shortlist, query = index.shortlist, index.metric.checked(clustered(1, 3))
    assert (shortlist.homes[:, 0] != shortlist.homes[:, 1]).mean() > 0.2
    narrow = shortlist.propose(query, Effort(2, 40_000))
    for known in (None, narrow):
        rows = shortlist.propose(query, Effort(shortlist.widest, 40_000), None, known).rows[0]
        assert sorted(rows[rows >= 0]) == list(range(12_000))
