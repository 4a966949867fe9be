import pickle

import faiss
import numpy as np
import pytest

import cbir_faiss as cbir

RANDOM = np.random.default_rng(0)
HISTOGRAMS = (RANDOM.dirichlet(np.full(8, 0.3), 6100) @ RANDOM.dirichlet(np.full(32, 0.2), 8)).astype(np.float32)
QUERIES, ROWS, IDS = HISTOGRAMS[:100], HISTOGRAMS[100:], RANDOM.permutation(6000) * 2**33
METRIC = cbir.get_metric("chi-square")


def filled(factory, kind=faiss.METRIC_L2, part=np.s_[:]):
    embedded = METRIC.embed(ROWS)
    (index := faiss.index_factory(embedded.shape[1], factory, kind)).train(embedded)
    index.add_with_ids(embedded[part], IDS[part])
    return index


def recall(index):
    return (index.search(QUERIES)[0] <= index.search(QUERIES, exact=True)[0][:, -1:] + 1e-7).mean()


@pytest.mark.parametrize("kind", [faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT])
@pytest.mark.parametrize(
    "factory", ["IDMap,Flat", "IVF64,SQ8", "IDMap2,HNSW16", "OPQ8,IVF32,PQ8x4fs", "IDMap,IVF32,SQ4,RFlat"]
)
def test_a_filled_index_reaches_the_target_and_is_not_changed(factory, kind):
    before = faiss.serialize_index(theirs := filled(factory, kind))
    index = cbir.MetricIndex.attach(theirs, "chi-square", ROWS, ids=IDS)
    assert recall(index) >= 0.99 and index.shortlist.settings.efforts[10].breadth
    assert np.array_equal(pickle.loads(pickle.dumps(index)).search(QUERIES)[1], index.search(QUERIES)[1])
    assert np.array_equal(faiss.serialize_index(theirs), before)


def test_shards_with_removals_additions_and_labels_that_we_do_not_know():
    shards = faiss.IndexShards(METRIC.embedded_dim(32), False, False)
    for part in (np.s_[:3000], np.s_[3000:]):
        shards.add_shard(filled("IDMap,Flat", part=part))
    index = cbir.MetricIndex.attach(shards, METRIC, ROWS[:5000], ids=IDS[:5000])
    index.remove(IDS[:1500])
    index.add(QUERIES[:5], ids=np.arange(1, 6))
    assert recall(index) >= 0.99 and index.search(QUERIES[:5], 1)[1].ravel().tolist() == [1, 2, 3, 4, 5]
    assert shards.ntotal == 6000


def test_an_index_of_other_rows_gives_no_wrong_answer():
    assert recall(cbir.MetricIndex.attach(filled("IDMap,Flat"), METRIC, ROWS, ids=IDS[::-1])) == 1
    for wrong, ids in ((faiss.IndexFlatL2(5), None), ("Flat", None), (filled("IDMap,Flat"), np.zeros(6000, int))):
        with pytest.raises(cbir.InvalidInputError):
            cbir.MetricIndex.attach(wrong, METRIC, ROWS, ids=ids)


@pytest.mark.parametrize("factory", [None, "IVF32,Flat", "HNSW16"])
def test_pickling_and_the_neighbour_graph(factory):
    index = cbir.MetricIndex(METRIC, 32, factory)
    index.add(np.vstack([ROWS, np.sqrt(ROWS), ROWS[:1].repeat(20, axis=0)]))
    index.remove([5, 6])
    index.build()
    again = pickle.loads(pickle.dumps(index))
    assert again.shortlist.settings == index.shortlist.settings and again.add(QUERIES[:1]) == 12_020
    again.remove([12_020])
    distances, ids = again.neighbors(5)
    assert ids.shape == (12_018, 5) and not (ids == index.ids()[:, None]).any() and not distances[-20:].any()
    exact = index.search(index.descriptors(index.ids()[::40]), 6, exact=True)[0]
    assert (distances[::40] <= exact[:, -1:] + 1e-7).mean() >= 0.99
