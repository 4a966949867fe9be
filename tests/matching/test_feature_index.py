import numpy as np
import pytest
from support.pictures import scene

from cbir_faiss.matching import feature_index, features


@pytest.mark.parametrize("claimed_rows", [10, 30_000])
def test_a_second_index_of_newer_rows_votes_beside_the_first(claimed_rows):
    found = [features.photo_features(scene(seed, (384, 256))) for seed in range(10)]
    rows = np.array([features.packed(one) for one in found])
    older = feature_index.trained(rows, np.arange(claimed_rows) % 10)
    feature_index.add(older, rows[:6], 0)
    feature_index.add(newer := feature_index.trained_like(older), rows, 6)
    assert [feature_index.candidates([older, newer], one)[0][0] for one in found] == list(range(10))


def test_packing_keeps_places_and_descriptors():
    found = features.photo_features(scene(1, (384, 256)))
    again, owners = features.unpacked(features.packed(found)[None])
    assert len(owners) == len(found.frames) > 100
    assert np.abs(again.frames[:, :3] - found.frames[:, :3]).max() < 0.07
    assert (again.descriptors * found.descriptors).sum(axis=1).min() > 0.9
