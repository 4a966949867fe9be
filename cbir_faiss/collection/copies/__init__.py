"""Groups of exact and near copies. FAISS proposes pairs, thumbnails sift them, and the files themselves decide."""
