"""Puts queries to one commit of an index."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager

from cbir_faiss.collection.search.hits import Hits, hits_of
from cbir_faiss.collection.search.query import Query
from cbir_faiss.collection.search.terms import Prepared, prepared
from cbir_faiss.index.parallel import one_faiss_thread
from cbir_faiss.ranking.plan import rank, within_threshold
from cbir_faiss.ranking.terms import look_up_together
from cbir_faiss.store.reader import Snapshot
from cbir_faiss.threads import in_order


def search(snapshot: Snapshot, query: Query) -> Hits:
    return _hits(snapshot, prepared(snapshot, query))


def search_many(
    snapshots: Callable[[], AbstractContextManager[Snapshot]], queries: Iterable[Query], together: int, workers: int
) -> Iterator[Hits]:
    def search_for(chunk: Sequence[Query]) -> list[Hits]:
        with snapshots() as snapshot:
            ready = [prepared(snapshot, query) for query in chunk]
            plain = [one for one in ready if one.query.threshold is None and not (one.query.exact or one.query.expand)]
            look_up_together(
                [(list(one.terms.values()), (one.query.limit or 0) + len(one.own_files) + 1) for one in plain]
            )
            return [_hits(snapshot, one) for one in ready]

    for found in in_order(search_for, itertools.batched(queries, together), workers, one_faiss_thread):
        yield from found


def _hits(snapshot: Snapshot, ready: Prepared) -> Hits:
    query, terms = ready.query, list(ready.terms.values())
    if query.threshold is None:
        return Hits(hits_of(snapshot, ready.methods, rank(terms, query, ready.own_files), query.limit))
    scored, limits = within_threshold(terms, query.threshold, query.combine, ready.own_files)
    hits = hits_of(snapshot, ready.methods, scored, query.limit)
    return Hits(hits, len(scored.ids), dict(zip(ready.terms, limits.tolist(), strict=True)))
