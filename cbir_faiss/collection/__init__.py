"""ImageIndex: the catalog, syncing folders, and queries."""

from cbir_faiss.collection.catalog import Failure, Photo
from cbir_faiss.collection.hits import Hit, Hits
from cbir_faiss.collection.home import list_indexes
from cbir_faiss.collection.image_index import ImageIndex
from cbir_faiss.collection.report import Progress, SyncReport

__all__ = ["Failure", "Hit", "Hits", "ImageIndex", "Photo", "Progress", "SyncReport", "list_indexes"]
