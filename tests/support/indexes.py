"""What tests compare indexes by."""

import tempfile
from pathlib import Path

import cbir_faiss as cbir
from support.pictures import picture


def counts(report):
    keys = ("added", "updated", "moved", "removed", "unchanged", "failed", "skipped", "completed", "returned")
    return {key: getattr(report, key) for key in keys if getattr(report, key)}


def contents(index):
    """Everything that a search can tell about an index."""
    return {
        name: [(hit.path, hit.distance) for hit in index.search(picture(777), name, k=10**6, exact=True)]
        for name in index.methods
    }


def assert_like_new(index):
    with tempfile.TemporaryDirectory() as folder, cbir.ImageIndex.create(Path(folder), index.methods) as new:
        new.add(index.roots)
        assert contents(index) == contents(new)
    assert index.verify() == []


def ids(index):
    return {Path(photo.path).name: photo.id for photo in index.photos()}
