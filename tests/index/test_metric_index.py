import json
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import literal

import cbir_faiss as cbir
from cbir_faiss.metrics import METRICS

CHI_SQUARE = cbir.get_metric("chi-square")


def histograms(count, dim=64, seed=0):
    """Mixtures of a few of 60 fixed palettes, as photos are."""
    palettes = np.random.default_rng(dim).dirichlet(np.full(dim, 0.08), 60)
    random = np.random.default_rng(seed)
    rows = random.dirichlet(np.full(60, 0.04), count) @ palettes * random.lognormal(0, 0.3, (count, dim))
    return (rows / rows.sum(axis=1, keepdims=True)).astype(np.float32)


def rows_for(metric, count, seed=0):
    rows = histograms(count, seed=seed)
    if metric.name == "signature":
        colors = np.random.default_rng(seed).uniform([0, -0.2, -0.2], [1, 0.2, 0.2], (count, 16, 3))
        return np.hstack([histograms(count, 16, seed), *colors.transpose(2, 0, 1)]).astype(np.float32)
    if metric.name == "spatial":
        return np.hstack([rows, np.random.default_rng(seed).uniform(0.1, 0.4, rows.shape).astype(np.float32)])
    return rows


def filled(rows, metric=CHI_SQUARE, *args, **options):
    index = cbir.MetricIndex(metric, rows.shape[1], *args, **options)
    index.add(rows)
    return index


def recall(index, queries, k=10, **options):
    found, truth = index.search(queries, k, **options)[0], index.search(queries, k, exact=True, **options)[0]
    return (found <= truth[:, -1:]).mean()


QUERIES = histograms(300, seed=99)


@pytest.fixture(scope="module")
def large():
    index = filled(histograms(20_000))
    index.build()
    return index


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
class TestEveryMetric:
    def test_exact_search_and_range_search_agree_with_the_literal_metric(self, metric):
        rows, queries = rows_for(metric, 300), rows_for(metric, 20, seed=1)
        index = filled(rows, metric)
        distances, ids = index.search(queries, 5)
        radius = float(np.median(distances[:, -1]))
        limits, near, near_ids = index.range_search(queries, radius)
        for number, query in enumerate(queries):
            expected = literal.distances(metric, query, rows)
            assert ids[number].tolist() == expected.argsort()[:5].tolist()
            np.testing.assert_allclose(distances[number], np.sort(expected)[:5], rtol=1e-3, atol=1e-6)
            inside = metric.distances(query, rows) < radius
            part = slice(limits[number], limits[number + 1])
            assert near_ids[part].tolist() == expected.argsort()[: inside.sum()].tolist()
            assert (near[part] < radius).all()

    def test_default_search_goes_through_faiss_and_reaches_its_recall(self, metric):
        index = filled(rows_for(metric, 15_000), metric)
        for k in (1, 10, 30, 100, 300):
            assert recall(index, rows_for(metric, 400, seed=1), k) >= 0.99
        assert len(index.shortlist.homes) == 15_000 <= index.shortlist.index.ntotal < 1.5 * 15_000
        assert 0 < index.shortlist.settings.efforts[10].length < 3000

    def test_the_embedding_follows_the_metric(self, metric):
        rows, (query,) = rows_for(metric, 2000), rows_for(metric, 1, seed=1)
        embedded = np.linalg.norm(metric.embed(rows) - metric.embed_queries(query), axis=1)
        assert set(metric.distances(query, rows).argsort()[:10]) <= set(embedded.argsort()[:50])


def test_chi_square_lies_between_half_and_all_of_the_embedded_distance():
    rows = histograms(500)
    embedded = ((CHI_SQUARE.embed(rows) - CHI_SQUARE.embed(QUERIES[0])) ** 2).sum(axis=1)
    true = CHI_SQUARE.distances(QUERIES[0], rows)
    assert (embedded / 2 <= true + 1e-6).all() and (true <= embedded + 1e-6).all()


def test_missing_results_and_ties():
    index = cbir.MetricIndex("euclidean", 2)
    assert index.search([0, 0], 2)[1].tolist() == [[-1, -1]]
    index.add([[3, 4], [3, 4], [0, 1]], ids=[9, 5, 70])
    distances, ids = index.search([0, 0], 4)
    assert (ids.tolist(), distances.tolist()) == ([[70, 5, 9, -1]], [[1, 5, 5, np.inf]])
    assert index.add([[1, 1]]).tolist() == [71]
    assert index.search(np.empty((0, 2)), 3)[0].shape == (0, 3)


@given(st.lists(st.tuples(st.booleans(), st.sets(st.integers(0, 30), max_size=8)), max_size=12))
def test_adding_and_removing_agrees_with_a_dictionary(steps):
    index, model = cbir.MetricIndex("euclidean", 1), {}
    for step, (adding, ids) in enumerate(steps):
        if adding:
            new = {key: float((key * 7 + step) % 5) for key in ids - model.keys()}
            index.add(np.reshape(list(new.values()), (-1, 1)), list(new))
            model |= new
        else:
            assert index.remove(ids) == len(ids & model.keys())
            model = {key: value for key, value in model.items() if key not in ids}
        expected = sorted(model, key=lambda key: (model[key], key))
        assert index.search([0], 40)[1][0].tolist() == expected + [-1] * (40 - len(model))
        assert len(index) == len(model)


@pytest.mark.parametrize(
    ("rows", "ids", "message"),
    [
        (np.ones((2, 5)), None, r"shape \(2, 5\)"),
        (np.ones((2, 2, 4)), None, "shape"),
        ([[1, 1, 1, 1], [1, np.nan, 1, 1]], None, "Row 1 holds NaN"),
        ([[1, np.inf, 1, 1]], None, "infinity"),
        ([[1, -0.1, 1, 1]], None, "negative value"),
        ([["a", "b", "c", "d"]], None, "numbers"),
        (np.ones((2, 4)), [7, 7], "Id 7 is repeated"),
        (np.ones((2, 4)), [8, 1], "Id 1 is repeated"),
        (np.ones((2, 4)), [8], "1 ids for 2 rows"),
        (np.ones((1, 4)), [-1], "negative"),
        (np.ones((1, 4)), [1.5], "integers"),
    ],
)
def test_bad_rows_are_refused_and_change_nothing(rows, ids, message):
    index = filled(histograms(3, 4))
    with pytest.raises(cbir.CbirError, match=message):
        index.add(rows, ids)
    assert index.ids().tolist() == [0, 1, 2]


def test_other_wrong_arguments():
    index = filled(histograms(3, 4))
    cases = {
        "k=0": lambda: index.search(np.ones(4), 0),
        "past the limit": lambda: index.search(np.ones(4), 2**40),
        "NaN": lambda: index.search(np.full(4, np.nan)),
        "sum to 1": lambda: cbir.MetricIndex("intersection", 2).add([[30, 70]]),
        "one spread per bin": lambda: cbir.MetricIndex("spatial", 7),
        "Unknown metric": lambda: cbir.MetricIndex("manhattan", 4),
        "FAISS cannot make 'Nonsense'": lambda: cbir.MetricIndex(CHI_SQUARE, 4, "Nonsense"),
        "empty L2 faiss.Index of 4": lambda: cbir.MetricIndex(CHI_SQUARE, 4, faiss.IndexFlatIP(4)),
        "recall=2": lambda: cbir.MetricIndex(CHI_SQUARE, 4, recall=2),
    }
    for message, call in cases.items():
        with pytest.raises(cbir.CbirError, match=message):
            call()


def test_single_batch_and_threaded_searches_agree(large):
    distances, ids = large.search(QUERIES)
    with ThreadPoolExecutor(8) as pool:
        singles = list(pool.map(large.search, QUERIES))
    assert (np.vstack([found for _, found in singles]) == ids).mean() > 0.999
    np.testing.assert_array_equal(distances[0], CHI_SQUARE.distances(QUERIES[0], large.descriptors(ids[0])))


@pytest.mark.parametrize("size", [3, 10, 200, 8000, 19_000])
def test_filters_return_k_results_when_k_exist(large, size):
    farthest = CHI_SQUARE.distances(QUERIES[0], histograms(20_000)).argsort()[-size:]
    for allowed in (farthest, np.random.default_rng(0).permutation(20_000)[:size]):
        ids = large.search(QUERIES, 10, ids=allowed)[1]
        assert np.isin(ids[:, : min(size, 10)], allowed).all() and (ids[:, size:] == -1).all()
        assert recall(large, QUERIES, ids=allowed) >= 0.99
        assert recall(large, QUERIES[:1], ids=allowed) >= 0.9


def test_it_follows_growth_and_removal():
    index = filled(histograms(10_000))
    index.build()
    first = index.shortlist
    for seed, count in enumerate([5, 3000, 12_000], 1):
        rows = histograms(count, seed=seed)
        ids = index.add(rows)
        assert index.search(rows[:5], 1)[1].ravel().tolist() == ids[:5].tolist()
        assert recall(index, QUERIES) >= 0.99
        assert (index.shortlist is first) == (len(index) < 20_000)
    for gone in (np.unique(index.search(QUERIES[:10], 300)[1]), np.arange(0, 25_000, 2)):
        index.remove(gone)
        assert not np.isin(index.search(QUERIES)[1], gone).any()
        assert recall(index, QUERIES) >= 0.99
        assert recall(index, QUERIES[:10]) >= 0.95  # these now lie far from every row


def test_searching_while_another_thread_adds():
    index, rows = filled(histograms(11_000)), histograms(11_000)
    with ThreadPoolExecutor(4) as pool:
        adding = pool.submit(lambda: [index.add(histograms(400, seed=seed)) for seed in range(1, 12)])
        found = list(pool.map(lambda row: index.search(rows[row], 1)[1][0, 0], range(600)))
    adding.result()
    assert found == list(range(600))


@pytest.mark.parametrize("distinct", [1, 5, 500])
@pytest.mark.parametrize("dim", [6, 64])
def test_mostly_identical_rows(distinct, dim):
    rows = histograms(distinct, dim)[np.minimum(np.arange(12_000), distinct - 1)]
    assert recall(filled(rows), np.vstack([rows[:20], rows[-1:], histograms(50, dim, seed=1)])) >= 0.99


@pytest.mark.parametrize(("dim", "scale"), [(1, 1), (7, 1), (25, 1e6), (333, 1e-6), (1100, 1)])
def test_any_dimension_and_scale(dim, scale):
    def draw(count, seed):
        return histograms(count, dim, seed) * np.random.default_rng(seed).uniform(scale, 2 * scale, (count, 1))

    assert recall(filled(draw(10_500, 0)), draw(200, 1)) >= 0.99


@pytest.mark.parametrize(
    "factory",
    [
        "Flat",
        "HNSW32",
        "IVF64,SQ8",
        "PCA32,IVF32,PQ16x4",
        "IDMap,HNSW16",
        "IDMap,IVF32,SQ4,RFlat",
        "IVF32,PQ32x4fs,RFlat",
        "SQ4",
        "LSHrt",
    ],
)
def test_factory_strings(factory, tmp_path):
    index = filled(histograms(4000), CHI_SQUARE, factory)
    assert recall(index, QUERIES) >= 0.99
    index.remove(np.arange(500))
    index.save(tmp_path)
    loaded = cbir.MetricIndex.load(tmp_path)
    assert (loaded.shortlist.settings.factory, len(loaded)) == (factory, 3500)
    assert recall(loaded, QUERIES) >= 0.99


def test_a_graph_that_takes_its_rows_at_once():
    index = filled(histograms(50), CHI_SQUARE, "NSG16")
    for seed, count in enumerate([1, 1500, 600], 1):
        index.add(histograms(count, seed=seed))
        assert recall(index, QUERIES) >= 0.99 and recall(index, QUERIES[:5], len(index) - 1) >= 0.99
    assert index.shortlist.index.ntotal == 2151


def test_the_users_own_index_is_filled_and_too_few_rows_are_scanned():
    own = faiss.IndexIVFFlat(faiss.IndexFlatL2(64), 64, 50)
    index = filled(histograms(20), CHI_SQUARE, own)
    assert recall(index, QUERIES) == 1
    index.add(histograms(3000, seed=1))
    assert recall(index, QUERIES) >= 0.99
    assert own.ntotal == 3020


class TestSaving:
    def test_round_trip_maps_the_descriptors_and_can_be_saved_over_itself(self, large, tmp_path):
        folder = tmp_path / "formés"
        large.save(folder)
        (folder / "notes.txt").write_text("mine")
        loaded = cbir.MetricIndex.load(folder)
        assert isinstance(loaded._rows.matrix.base, np.memmap)
        np.testing.assert_array_equal(loaded.search(QUERIES), large.search(QUERIES))
        loaded.remove([19_999])
        loaded.save(folder)
        again = cbir.MetricIndex.load(folder)
        assert again.add(QUERIES[:1]).tolist() == [20_000]
        assert again.search(QUERIES[0], 1)[1].tolist() == [[20_000]]
        assert len(list(folder.iterdir())) == 6 and (folder / "notes.txt").read_text() == "mine"

    def test_a_damaged_faiss_file_is_noticed_and_rebuilt(self, large, tmp_path, caplog):
        large.save(tmp_path)
        (path,) = tmp_path.glob("*.faiss")
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 0xFF
        path.write_bytes(data)
        np.testing.assert_array_equal(cbir.MetricIndex.load(tmp_path).search(QUERIES), large.search(QUERIES))
        assert "damaged" in caplog.text

    def test_missing_newer_and_damaged_saves(self, tmp_path):
        with pytest.raises(cbir.IndexNotFoundError):
            cbir.MetricIndex.load(tmp_path)
        filled(histograms(9)).save(tmp_path)
        next(tmp_path.glob("descriptors*")).write_bytes(b"")
        with pytest.raises(cbir.StorageError, match="damaged"):
            cbir.MetricIndex.load(tmp_path)
        (tmp_path / "metric-index.json").write_text(json.dumps({"format": 3}))
        with pytest.raises(cbir.StorageError, match="format version 3"):
            cbir.MetricIndex.load(tmp_path)


@pytest.mark.parametrize(
    ("count", "factory"), [(50, None), (11_000, None), (2000, "HNSW16"), (2000, "IVF16,SQ4,RFlat")]
)
def test_an_export_is_searched_by_plain_faiss(count, factory, tmp_path):
    index = cbir.MetricIndex(CHI_SQUARE, 64)
    index.add(histograms(count), ids=7 * np.arange(count))
    index.remove([0, 7])
    how = index.export(tmp_path / "plain.faiss", factory)
    plain = faiss.read_index(str(tmp_path / "plain.faiss"))
    candidates = plain.search(np.sqrt(QUERIES), how["search"][10]["shortlist"])[1]
    truth = index.search(QUERIES, 10, exact=True)[1]
    assert plain.ntotal == count - 2 and how["search"][10]["shortlist"] <= max(48, count // 10)
    with pytest.raises(cbir.StorageError, match="Check its folder"):
        index.export(tmp_path / "typo" / "plain.faiss")
    assert (truth[:, :, None] == candidates[:, None]).any(axis=2).mean() >= 0.99
