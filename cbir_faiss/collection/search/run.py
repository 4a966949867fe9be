"""Puts a query to one commit of an index."""

import functools
from collections.abc import Sequence

import numpy as np

from cbir_faiss.collection.search.examples import Described, as_list
from cbir_faiss.collection.search.hits import Hits, hits_of
from cbir_faiss.collection.search.query import Query, method_weights
from cbir_faiss.errors import UnknownMethodError
from cbir_faiss.methods import Method, wishes
from cbir_faiss.methods.describing import listed
from cbir_faiss.methods.registry import PALETTE_METHOD, palette_method
from cbir_faiss.methods.wishes import Colors
from cbir_faiss.ranking.plan import rank
from cbir_faiss.ranking.terms import CostTerm, ExampleTerm, Term
from cbir_faiss.store.reader import Snapshot


def search(snapshot: Snapshot, query: Query) -> Hits:
    within = snapshot.condition(query)
    liked = [Described(snapshot, example, query.crop) for example in as_list(query.examples)]
    unliked = [Described(snapshot, example, None) for example in as_list(query.unlike)]
    if query.colors is None:
        terms = _example_terms(snapshot, query, liked, unliked)
    else:
        terms = {PALETTE_METHOD: _color_term(snapshot, query.colors)}
    for name, term in terms.items():
        term.among = snapshot.selection(name, within)
    own_files = np.array([example.photo.id for example in liked + unliked if example.photo], np.int64)
    scored = rank(list(terms.values()), query, own_files)
    return Hits(hits_of(snapshot, list(terms), scored, query.limit), len(scored.ids) if query.threshold else None)


def _example_terms(
    snapshot: Snapshot, query: Query, liked: Sequence[Described], unliked: Sequence[Described]
) -> dict[str, Term]:
    method = snapshot.default_method if query.method is None else query.method
    for one in listed(method):
        if isinstance(one, Method):
            snapshot.stored(one.name).require_same(one)
    return {
        name: ExampleTerm(
            index=snapshot.vectors(name, exact=query.exact or query.threshold is not None),
            likes=np.array([example.descriptor(name) for example in liked]),
            unlikes=np.array([example.descriptor(name) for example in unliked]) if unliked else None,
            weight=weight,
        )
        for name, weight in method_weights(method).items()
    }


def _color_term(snapshot: Snapshot, colors: Colors) -> Term:
    if PALETTE_METHOD not in snapshot.methods:
        raise UnknownMethodError(f"The index has no palettes. Add them with `cbir index --method {PALETTE_METHOD}`.")
    snapshot.stored(PALETTE_METHOD).describer()
    costs = functools.partial(palette_method().costs, wishes.parse(colors))
    return CostTerm(index=snapshot.vectors(PALETTE_METHOD, exact=True), costs=costs)
