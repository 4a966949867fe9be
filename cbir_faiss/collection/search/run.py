"""Puts a query to one commit of an index."""

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from cbir_faiss.collection.search.examples import Described, as_list
from cbir_faiss.collection.search.hits import Hits, hits_of
from cbir_faiss.collection.search.query import Query, method_weights
from cbir_faiss.errors import InvalidInputError, UnknownMethodError
from cbir_faiss.index.view import MetricView
from cbir_faiss.methods import Method, wishes
from cbir_faiss.methods.base import WordMethod
from cbir_faiss.methods.describing import listed
from cbir_faiss.methods.registry import PALETTE_METHOD, WORD_METHOD, palette_method
from cbir_faiss.methods.wishes import Colors
from cbir_faiss.ranking.plan import rank
from cbir_faiss.ranking.terms import CostTerm, ExampleTerm, Term, WordTerm
from cbir_faiss.store.reader import Snapshot

WORDS = "words"
"""Among a hit's distances, the name of that to the text, where there are examples too."""


def search(snapshot: Snapshot, query: Query) -> Hits:
    within = snapshot.condition(query)
    liked = [Described(snapshot, example, query.crop) for example in as_list(query.examples)]
    unliked = [Described(snapshot, example, None) for example in as_list(query.unlike)]
    if query.colors is None:
        terms = _terms(snapshot, query, liked, unliked)
    else:
        terms = {PALETTE_METHOD: _color_term(snapshot, query.colors)}
    methods = {name: WORD_METHOD if name == WORDS else name for name in terms}
    for name, term in terms.items():
        term.among = snapshot.selection(methods[name], within)
    own_files = np.array([example.photo.id for example in liked + unliked if example.photo], np.int64)
    scored = rank(list(terms.values()), query, own_files)
    return Hits(hits_of(snapshot, methods, scored, query.limit), len(scored.ids) if query.threshold else None)


def _terms(
    snapshot: Snapshot, query: Query, liked: Sequence[Described], unliked: Sequence[Described]
) -> dict[str, Term]:
    def vectors(name: str) -> MetricView:
        return snapshot.vectors(name, exact=query.exact or query.threshold is not None)

    def rows(examples: Sequence[Described], name: str) -> np.ndarray:
        return np.array([example.descriptor(name) for example in examples])

    def words(text: str, **options: Any) -> Term:
        likes = _word_method(snapshot).describe_words(text)[None]
        return WordTerm(index=vectors(WORD_METHOD), likes=likes, **options)

    if query.text is not None:
        _word_method(snapshot)
    method = (WORD_METHOD if query.text else snapshot.default_method) if query.method is None else query.method
    for one in listed(method):
        if isinstance(one, Method):
            snapshot.stored(one.name).require_same(one)
    weights, against = method_weights(method), [words(text) for text in query.unlike_texts]
    if not liked and (others := weights.keys() - {WORD_METHOD}):
        raise InvalidInputError(f"'{min(others)}' cannot search by words. Give an example for it, or leave it out.")
    terms: dict[str, Term] = {
        name: ExampleTerm(
            index=vectors(name),
            likes=rows(liked, name),
            unlikes=rows(unliked, name) if unliked else None,
            against=against,
            weight=weight,
        )
        for name, weight in (weights.items() if liked else ())
    }
    if query.text is not None:
        pictures = [ExampleTerm(index=vectors(WORD_METHOD), likes=rows([one], WORD_METHOD)) for one in unliked]
        terms[WORDS if liked else WORD_METHOD] = words(
            query.text, against=against + pictures, weight=sum(weights.values())
        )
    return terms


def _word_method(snapshot: Snapshot) -> WordMethod:
    if WORD_METHOD not in snapshot.methods:
        raise UnknownMethodError(
            f"The index cannot be searched by words. Run `cbir index --method {WORD_METHOD}` first."
        )
    return cast(WordMethod, snapshot.stored(WORD_METHOD).describer())


def _color_term(snapshot: Snapshot, colors: Colors) -> Term:
    if PALETTE_METHOD not in snapshot.methods:
        raise UnknownMethodError(f"The index has no palettes. Add them with `cbir index --method {PALETTE_METHOD}`.")
    snapshot.stored(PALETTE_METHOD).describer()
    costs = functools.partial(palette_method().costs, wishes.parse(colors))
    return CostTerm(index=snapshot.vectors(PALETTE_METHOD, exact=True), costs=costs)
