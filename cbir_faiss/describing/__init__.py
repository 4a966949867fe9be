"""Batches of files → descriptors, on any executor. It sees no index, so evaluation shares it."""
