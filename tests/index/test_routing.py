"""The parts of the default index, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cbir_faiss as cbir
from cbir_faiss.index import candidates, codec, levels, nearest, products, routing
from cbir_faiss.index.shortlist import Effort, Opening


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


def choose(router, point, count, margin=0.0, tiers=routing.NO_TIERS, known=routing.NO_LISTS):
    return routing.chosen(point, float(point @ point), router.table, 80, (count, margin, tiers), known)


def test_grouped_lists_are_chosen_nearly_as_if_all_were_scored(router):
    queries = clustered(200, 1)
    exact = queries @ router.centres.T + router.biases
    lists, scores, residuals = map(np.array, zip(*(choose(router, query, 30) for query in queries), strict=True))
    assert len(router.groups) > 200
    assert scores == pytest.approx(np.take_along_axis(exact, lists, axis=1), abs=0.5)
    assert residuals == pytest.approx((queries**2).sum(axis=1) - 2 * exact.max(axis=1), abs=1)
    best = np.argsort(-exact, axis=1)[:, :10]
    assert (best[:, :, None] == lists[:, None]).any(axis=2).mean() > 0.99


@pytest.mark.parametrize("decay", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("dim", [80, 208])
def test_the_strongest_axes_find_the_lists_whatever_the_spectrum(dim, decay):
    random = np.random.default_rng(0)
    spreads = random.permutation(np.arange(1, dim + 1) ** -decay)
    centres, queries = ((random.normal(size=(count, dim)) * spreads).astype(np.float32) for count in (1000, 100))
    router = routing.Router(centres, np.arange(0, 1001, 20))
    best = np.argsort(-(queries @ centres.T + router.biases), axis=1)[:, :10]
    found = [np.isin(own, choose(router, query, 40)[0]) for query, own in zip(queries, best, strict=True)]
    assert np.mean(found) > 0.995


@given(st.integers(0, 2**32), st.integers(0, 12))
def test_integer_products_are_exact(seed, blocks):
    random, length = np.random.default_rng(seed), blocks * products.WIDTH
    words, codes = random.integers(-8191, 8192, length, np.int16), random.integers(-127, 128, (2, length), np.int8)
    score = routing._score(words, np.float32(1), (codes, np.float32([[1, 0, 0]] * 2)), 1)
    assert score == np.float32(words.astype(int) @ codes[1])


def test_further_choices_reach_every_list_once(router):
    (query,) = clustered(1, 2)
    first = choose(router, query, 100)[0]
    assert sorted([*first, *choose(router, query, 5000, known=first)[0]]) == list(range(4000))


@given(st.lists(st.integers(-50, 50), min_size=1), st.integers(1, 12), st.integers(0, 40))
def test_the_count_within_a_margin_of_the_best(values, leaders, margin):
    scores = np.array(values, np.float32)
    level = np.sort(scores)[-leaders:].mean() - margin - 1e-3
    assert levels.count_within(scores, leaders, margin + 1e-3) == (scores > level).sum()


def test_a_margin_gives_more_lists_to_a_query_between_the_clusters(router):
    inside, between = clustered(50, 4), 0.1 * clustered(50, 5)
    counts = np.array([len(choose(router, point, 40, 1.0)[0]) for point in np.vstack([inside, between])])
    assert counts.min() >= 16 and counts.max() <= 240
    assert counts[50:].mean() > 3 * counts[:50].mean()


def test_a_query_gets_the_lists_of_the_last_tier_that_its_residual_reaches(router):
    (point,) = clustered(1, 4)
    lists, _, residual = choose(router, point, 40, 1e-6)
    for limits, factor in [((2, 3), 1), ((0.5, 2), 2), ((0.2, 0.5), 3)]:
        tiers = np.column_stack([residual * np.array(limits), [2, 3]])
        assert len(choose(router, point, 40, 1e-6, tiers)[0]) == factor * len(lists)


@given(st.lists(st.integers(-1, 30), min_size=1), st.sets(st.integers(0, 24)), st.integers(1, 40))
def test_the_usable_candidates_are_the_first_different_ones_that_are_allowed(entries, banned, most):
    allowed = ~np.isin(np.arange(25), list(banned))
    rows = candidates.usable(np.array([entries]), allowed, True, most, np.zeros((25, 2), np.int32))
    assert rows.tolist() == [row for row in dict.fromkeys(entries) if 0 <= row < 25 and allowed[row]][:most]


@given(st.lists(st.integers(0, 500), unique=True), st.lists(st.integers(0, 500), unique=True))
def test_no_row_is_measured_twice_in_whatever_order_it_returns(rows, earlier):
    rows, earlier = np.array(rows, np.int64), np.array(earlier, np.int64)
    allowed, homes, distances = np.ones(501, bool), np.zeros((501, 2), np.int32), earlier[None].astype(np.float32)
    _, known, unknown, places = candidates.further(rows[None], allowed, False, 501, homes, earlier, distances)
    was_measured = np.isin(rows, earlier)
    assert unknown.tolist() == rows[places].tolist() == rows[~was_measured].tolist()
    assert (known[0, was_measured] == rows[was_measured]).all()


@given(st.lists(st.integers(0, 9), min_size=1), st.lists(st.integers(0, 9)), st.integers(1, 12))
def test_rows_that_are_admitted_later_rank_as_if_they_had_been_there(first, later, k):
    distances, ids, k = np.float32([first + later]), np.arange(len(first + later))[::-1].copy(), min(k, len(first))
    rows, split = np.arange(len(ids)), len(first)
    best, best_ids = nearest.nearest_of(distances[:, :split].copy(), rows[:split], ids, k)
    nearest.admit(best, best_ids, distances[:, split:].copy(), rows[split:], ids)
    assert list(zip(best[0], best_ids[0], strict=True)) == sorted(zip(distances[0], ids, strict=True))[:k]


@pytest.mark.parametrize("metric", ["euclidean", "spatial"])
def test_a_batch_finds_what_its_queries_find_alone(metric):
    index, queries = cbir.MetricIndex.over(metric, np.abs(clustered(12_000))), np.abs(clustered(300, 6))
    queries[::7] = queries[::7, ::-1]  # unlike the rows
    together = index.search(queries)[1]
    opening = Opening(Effort(20, 50), index.shortlist.settings.margins[10], routing.NO_TIERS, (0.0, 100))
    opened = index.shortlist.open(index.metric.checked(queries), opening, None)
    assert all((one.lists >= 0).sum() == one.lists.size == one.breadth for one in opened)
    assert len({one.breadth for one in opened}) > 1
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
    assert len(set(choose(router, np.zeros(32, np.float32), 300)[0])) == 300


def test_a_row_in_two_lists_is_a_candidate_once():
    index = cbir.MetricIndex.over("euclidean", clustered(12_000))
    index.build()
    shortlist, query = index.shortlist, index.metric.checked(clustered(1, 3))
    assert (shortlist.homes[:, 0] != shortlist.homes[:, 1]).mean() > 0.2
    whole = Effort(shortlist.widest, 40_000)
    widened = [shortlist.widen(query, shortlist.propose(query, Effort(2, n)), whole, None) for n in (10, 40_000)]
    for proposal in [shortlist.propose(query, whole), *widened]:
        rows = candidates.usable(proposal.rows, np.ones(12_000, bool), False, 40_000, shortlist.homes)
        assert sorted(rows) == list(range(12_000))


@given(st.integers(0, 2**32), st.integers(1, 40), st.floats(0, 1))
def test_a_query_is_projected_as_numpy_would_however_many_of_its_features_are_absent(seed, features, share):
    random = np.random.default_rng(seed)
    embedded = (random.normal(size=(3, features)) * (random.random((3, features)) < share)).astype(np.float32)
    axes, terms = random.integers(-127, 128, (features, 32), np.int8), random.random((features, 2), np.float32)
    origin = random.random(32, np.float32)
    points, norms = codec.projected_queries(embedded, (axes, terms, origin, 2.0))
    assert points[:, :32] == pytest.approx(embedded * terms[:, 0] @ axes - origin, abs=0.01)
    assert norms == pytest.approx(2 * ((embedded - terms[:, 1]) ** 2).sum(axis=1), rel=1e-4)
