"""ImageIndex, and all else that a front end needs. Each thing that an index does has a room below."""

from cbir_faiss.collection import results
from cbir_faiss.collection.copies.group import Group
from cbir_faiss.collection.image_index import ImageIndex
from cbir_faiss.collection.match.matches import Answer, Match
from cbir_faiss.collection.search.hits import Hit, Hits
from cbir_faiss.collection.search.likeness import Likeness
from cbir_faiss.collection.search.query import Query
from cbir_faiss.collection.sync.report import SyncReport
from cbir_faiss.collection.upkeep.summary import RootState
from cbir_faiss.store.filters import Filter
from cbir_faiss.store.home import list_indexes
from cbir_faiss.store.records import Failure, Photo

__all__ = [
    "Answer",
    "Failure",
    "Filter",
    "Group",
    "Hit",
    "Hits",
    "ImageIndex",
    "Likeness",
    "Match",
    "Photo",
    "Query",
    "RootState",
    "SyncReport",
    "list_indexes",
    "results",
]
