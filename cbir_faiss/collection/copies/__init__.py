"""Groups of exact and near copies. FAISS proposes pairs, and the thumbnails decide."""

from cbir_faiss.collection.copies.groups import find_copies

__all__ = ["find_copies"]
