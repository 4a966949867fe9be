"""ImageIndex: the catalog, syncing folders, and queries."""

from cbir_faiss.collection.image_index import ImageIndex
from cbir_faiss.collection.search.hits import Hit, Hits
from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.progress import Progress
from cbir_faiss.store.catalog import Failure, Photo
from cbir_faiss.store.home import list_indexes

__all__ = ["Failure", "Hit", "Hits", "ImageIndex", "Photo", "Progress", "SyncReport", "list_indexes"]
