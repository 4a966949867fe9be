"""Bounds may spare rows from being measured, but never change a result."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cbir_faiss as cbir
from cbir_faiss.index import bounds


def drawn(random, count, dim, scale):
    rows = np.abs(
        random.normal(size=(count, 4)) @ random.normal(size=(4, dim)) + 0.2 * random.normal(size=(count, dim))
    )
    rows[:: count // 5] *= 30
    rows[7:12] = rows[6]
    return scale * rows


@settings(max_examples=30)
@given(
    st.sampled_from(["chi-square", "cosine", "euclidean"]),
    st.sampled_from([3, 20, 70]),
    st.sampled_from([1e-6, 1, 1e6]),
    st.sampled_from([0, 1000]),
    st.integers(0, 99),
)
def test_range_and_share_are_those_of_a_scan(metric, dim, scale, offset, seed):
    random, index = np.random.default_rng(seed), cbir.MetricIndex(metric, dim)
    rows = drawn(random, 5000, dim, scale) + offset * scale
    with pytest.MonkeyPatch.context() as patch:
        (
            patch.setattr(bounds, "LEAST_ROWS", 1000),
            patch.setattr(bounds, "_PATIENCE", 0),
            patch.setattr(bounds, "_SAMPLE", 99),
        )
        index.add(rows[:4900])
        index.range_search(rows[0], 0)
        index.add(rows[4900:]), index.remove(np.arange(100, 300))
        for query in (rows[6], rows[4950], drawn(random, 20, dim, scale)[1]):
            distances, ids = index.distances(query, ids := index.ids())[0], ids
            for radius in np.sort(distances)[[0, 1, 50, 4000]].tolist():
                assert sorted(index.range_search(query, radius)[2]) == ids[distances < radius].tolist()
            kept = ids != ids[distances.argmax()]
            largest, _, near = index.within_share(query, 0.3, ids[~kept])
            assert largest == distances[kept].max() and {*near} >= {*ids[kept & (distances < 0.3 * largest)]}


@pytest.mark.parametrize("bins", [3, 12, 40])
def test_the_farthest_of_sparse_histograms_is_found_among_few(bins, monkeypatch):
    random = np.random.default_rng(bins)
    topics = np.array([np.bincount(random.integers(120, size=bins), minlength=120) / bins for _ in range(12)])
    rows = (random.dirichlet(np.full(12, 0.15), 20_000) @ topics).astype(np.float32)
    index = cbir.MetricIndex.over("chi-square", rows)
    monkeypatch.setattr(bounds, "LEAST_ROWS", 1000), monkeypatch.setattr(bounds, "_PATIENCE", 0)
    measured, measure = [], bounds.Bounded._measured
    monkeypatch.setattr(
        bounds.Bounded, "_measured", lambda self, rows: measured.append(len(rows)) or measure(self, rows)
    )
    for query in (*rows[:10], *topics):
        assert index.within_share(query, 0.01, [])[0] == index.distances(query).max()
    assert sum(measured) < 0.3 * 22 * len(rows)


def test_few_rows_are_measured_and_thresholds_stay_the_same(tmp_path, monkeypatch):
    random, names = np.random.default_rng(0), {"first": "euclidean", "second": "chi-square"}
    with cbir.ImageIndex.create(tmp_path / "index", [cbir.External(name, 60, names[name]) for name in names]) as photos:
        photos.put(map(str, range(4000)), descriptors={name: drawn(random, 4000, 60, 1) for name in names})

        def searches():
            asked = [("first", "and"), (list(names), "and"), (list(names), "or")]
            return [photos.search(photos.photo(9), one, threshold=0.01, combine=combine) for one, combine in asked]

        scanned = searches()
        monkeypatch.setattr(bounds, "LEAST_ROWS", 1000), monkeypatch.setattr(bounds, "_PATIENCE", 0)
        measured, measure = [], bounds.Bounded._measured
        monkeypatch.setattr(
            bounds.Bounded, "_measured", lambda self, rows: measured.append(len(rows)) or measure(self, rows)
        )
        assert searches() == scanned and all(scanned) and 0 < sum(measured[:3]) < 400
