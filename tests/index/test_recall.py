"""Recall must hold however the rows change, and for queries unlike them."""

import dataclasses
import io
import json
import struct
import subprocess
import sys
import zipfile

import faiss
import numpy as np
import pytest
import xxhash

import cbir_faiss as cbir
from cbir_faiss.index import MetricView, Rows, Settings, building, cache, sampling, staleness
from cbir_faiss.index.demands import FAMILIAR, UNUSUAL, Demands

DIM = 128
HOME, AWAY = 0, 1


def in_subspace(subspace, count, seed=0):
    basis = np.random.default_rng(100 + subspace).normal(size=(16, DIM))
    return (np.random.default_rng([subspace, seed]).normal(size=(count, 16)) @ basis).astype(np.float32)


def built(*batches, factory=None):
    index = cbir.MetricIndex("cosine", DIM, factory)
    for batch in batches:
        index.add(batch)
        index.build()
    return index


def recall(index, queries, **options):
    return (
        index.search(queries, **options)[0] <= index.search(queries, exact=True, **options)[0][:, -1:] + 1e-6
    ).mean()


ROWS = in_subspace(HOME, 12_000)
QUERIES = {"home": in_subspace(HOME, 200, 9), "away": in_subspace(AWAY, 200, 9)}
QUERIES["between"] = QUERIES["home"] + QUERIES["away"]


def assert_recall(index, **options):
    recalls = {name: recall(index, queries, **options) for name, queries in QUERIES.items()}
    assert min(recalls.values()) >= 0.99, recalls


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    built(ROWS).save(folder)
    return folder


@pytest.fixture
def index(saved):
    return cbir.MetricIndex.load(saved)


def test_queries_unlike_the_rows(index):
    assert_recall(index)


def test_a_few_strays_are_scanned_and_many_are_trained_on(index):
    first = index.shortlist
    index.add(in_subspace(AWAY, 200))
    index.build()
    assert index.shortlist is first and set(range(12_000, 12_200)) <= set(first.strays)
    assert_recall(index)
    for seed in range(1, 4):
        index.add(in_subspace(AWAY, 520, seed))
        assert_recall(index)
    assert index.shortlist.settings.trained_at > 12_000


def test_a_batch_of_other_rows_under_filters_and_removals(index):
    away = index.add(in_subspace(AWAY, 2300))
    assert_recall(index)
    for ids in (away, np.arange(12_000), np.flatnonzero(ROWS[:, 0] > 0)):
        assert_recall(index, ids=ids)
    index.remove(away)
    assert_recall(index)


@pytest.mark.parametrize(("home", "away"), [(12_000, 80), (200_000, 300)])
def test_a_minority_that_was_there_from_the_start(home, away):
    assert_recall(built(np.vstack([in_subspace(HOME, home), in_subspace(AWAY, away)])))


@pytest.mark.parametrize("factory", ["PCA16,IVF32,SQ8", "IVF32,Flat", "IVF32,PQ16x4fs", "HNSW16", "PCA16,HNSW16"])
def test_factory_strings_follow_drift(factory):
    index = built(ROWS[:3000], factory=factory)
    assert_recall(index)
    for count in (100, 450):
        index.add(in_subspace(AWAY, count, count))
        index.build()
        assert_recall(index)


def test_a_query_that_shares_little_with_any_row_is_safe_under_a_rough_embedding():
    random = np.random.default_rng(0)
    rows, queries = np.zeros((12_000, 64), np.float32), random.dirichlet(np.ones(32), 100)
    rows[:, :6], rows[:, 32:38] = random.dirichlet(np.ones(6), 12_000), random.uniform(0.01, 0.5, (12_000, 6))
    index = cbir.MetricIndex.over("spatial", rows)
    assert recall(index, np.hstack([queries, random.uniform(0.001, 0.05, queries.shape)])) >= 0.99


def in_clusters(count, seed):
    """Each row is one of 120 subjects with a touch of another, so the rows akin to a subject lie in every cluster."""
    subjects, random = np.random.default_rng(7).normal(size=(120, DIM)), np.random.default_rng(seed)
    main, touch = random.integers(120, size=(2, count))
    touches = random.uniform(0, 0.6, (count, 1)) * subjects[touch] + 0.35 * random.normal(size=(count, DIM))
    return (subjects[main] + touches).astype(np.float32)


def test_more_neighbours_than_the_cluster_of_a_query_holds():
    index = built(in_clusters(36_000, 0))
    for k in (10, 300, 400):
        assert recall(index, in_clusters(100, 1), k=k) >= 0.99


def test_an_odd_query_whose_candidates_came_in_poor_order_probes_more_lists():
    """The depths are those of a query among a million rows that missed nine neighbours and needed 568 lists."""
    settings = Settings("coded", "euclidean", 1, strictness={10: 0.45}, usual_residual=0.5, stray_residual=0.9)
    faithful, rough = (Demands(settings, 10, 0.99, True, is_faithful) for is_faithful in (True, False))
    assert faithful.needs(16, 77, UNUSUAL, True)[0] > 568 > rough.needs(16, 77, UNUSUAL, True)[0]
    assert faithful.needs(16, 77, FAMILIAR, False) == rough.needs(16, 77, FAMILIAR, False)


def test_the_stated_recall_is_measured_again_when_rows_are_replaced(index):
    index.remove(np.arange(400))
    index.add(in_subspace(HOME, 400, 1))
    index.search(ROWS[0])
    assert index.shortlist.settings.calibrated_rows == 12_400


def test_a_sample_tells_a_sound_shortlist_from_a_broken_one(index):
    assert index.sampled_recall() == index.sampled_recall() >= 0.985
    opened = index.shortlist.open

    def forgetful(*arguments):
        return [one._replace(rows=np.where(one.rows % 10, one.rows, -1)) for one in opened(*arguments)]

    index.shortlist.open = forgetful
    assert index.sampled_recall() < index.least_sampled_recall()


@pytest.mark.parametrize(("count", "factory"), [(0, None), (50, None), (1, "Flat"), (15, "HNSW8")])
def test_the_sampled_recall_of_a_tiny_index(count, factory):
    assert built(ROWS[:count], factory=factory).sampled_recall() == 1


def test_an_index_at_its_target_stays_above_the_least_plausible_recall():
    least = sampling.least_plausible_recall(0.99, 400)
    all_or_nothing = np.random.default_rng(0).binomial(400, 0.99, 100_000) / 400
    assert 0.955 < least <= all_or_nothing.min()


def write_as_release_0_1(path, stamp, shortlist):
    """As under NumPy 2.0, whose `savez` took `allow_pickle` for an array."""
    settings = dataclasses.asdict(shortlist.settings)
    later = "calibrated_rows openings margins strictness usual_residual stray_residual strays_at_training"
    for name in later.split():
        del settings[name]
    arrays = io.BytesIO()
    np.savez(arrays, mean=shortlist.arrays()["mean"], basis=shortlist.arrays()["basis"])
    with zipfile.ZipFile(arrays, "a") as archive, archive.open("allow_pickle.npy", "w") as member:
        np.save(member, False)
    header = json.dumps({"layout": 1, "stamp": stamp, "settings": settings}).encode()
    sizes = struct.pack("<QQ", len(arrays.getvalue()), len(header))
    body = faiss.serialize_index(shortlist.index).tobytes() + arrays.getvalue() + header + sizes
    path.write_bytes(body + xxhash.xxh3_128(body).digest())


def test_a_drifted_file_without_residuals_is_searched_safely_and_then_replaced(index, tmp_path):
    matrix = np.vstack([ROWS, in_subspace(AWAY, 2000)])
    index.shortlist.extend(matrix)
    write_as_release_0_1(tmp_path / "old.faiss", "stamp", index.shortlist)
    old, rows = cache.read(tmp_path / "old.faiss", "stamp", index.metric), Rows(matrix, np.arange(len(matrix)))
    assert_recall(MetricView(index.metric, rows, old))
    assert staleness.is_stale(old.settings, len(rows), len(rows), None)
    assert building.brought_up_to_date(old, index.metric, rows, None, 0.99).settings.trained_at == len(rows)


FORKING = """
import os, signal, faiss, numpy as np, cbir_faiss as cbir
faiss.omp_set_num_threads(2)
rows = np.random.default_rng(0).normal(size=(10_000, 4)) @ np.random.default_rng(1).normal(size=(4, 40))
def built():
    index = cbir.MetricIndex("euclidean", 40)
    index.add(rows)
    index.build()
    return index
index = built()
if not (child := os.fork()):
    signal.alarm(40)
    found = [(one.search(rows[:200], 1)[1][:, 0] == np.arange(200)).all() for one in (index, built())]
    os._exit(0 if all(found) else 1)
raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_forked_child_searches_and_builds():
    subprocess.run([sys.executable, "-c", FORKING], check=True, timeout=180)
