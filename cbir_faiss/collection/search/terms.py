"""From a query's examples, descriptors, words or colours to the terms that rank photos."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from cbir_faiss.collection.search.examples import Described, described, descriptors_of
from cbir_faiss.collection.search.query import Query, method_weights
from cbir_faiss.errors import InvalidInputError, UnknownMethodError
from cbir_faiss.index import MetricView
from cbir_faiss.methods import Method, wishes
from cbir_faiss.methods.base import WordMethod
from cbir_faiss.methods.describing import listed
from cbir_faiss.methods.registry import PALETTE_METHOD, WORD_METHOD, palette_method
from cbir_faiss.methods.wishes import Colors
from cbir_faiss.ranking.terms import CostTerm, ExampleTerm, Term, WordTerm
from cbir_faiss.store.reader import Snapshot

WORDS = "words"
"""Among a hit's distances, the name of that to the text, where there are examples too."""


class Prepared(NamedTuple):
    query: Query
    terms: dict[str, Term]
    methods: dict[str, str]
    """Each term's method."""
    own_files: np.ndarray


def prepared(snapshot: Snapshot, query: Query) -> Prepared:
    within = snapshot.condition(query)
    liked, unliked = described(snapshot, query.examples, query.crop), described(snapshot, query.unlike)
    if query.colors is None:
        terms = _terms(snapshot, query, liked, unliked)
    else:
        terms = {PALETTE_METHOD: _color_term(snapshot, query.colors)}
    methods = {name: WORD_METHOD if isinstance(term, WordTerm) else name for name, term in terms.items()}
    for name, term in terms.items():
        term.among = snapshot.selection(methods[name], within)
    own_files = np.array([example.photo.id for example in liked + unliked if example.photo], np.int64)
    return Prepared(query, terms, methods, own_files)


def _weights(snapshot: Snapshot, query: Query, has_examples: bool) -> dict[str, float]:
    if query.method is None:
        for_examples = WORD_METHOD if query.text else snapshot.default_method
        return dict.fromkeys(
            [*[for_examples] * (has_examples or not query.descriptors), *(query.descriptors or ())], 1.0
        )
    for one in listed(query.method):
        if isinstance(one, Method):
            snapshot.stored(one.name).require_same(one)
    weights = method_weights(query.method)
    if unused := (query.descriptors or {}).keys() - weights.keys():
        raise InvalidInputError(f"There are descriptors for '{min(unused)}', which is not among the methods. Add it.")
    return weights


def _terms(
    snapshot: Snapshot, query: Query, liked: Sequence[Described], unliked: Sequence[Described]
) -> dict[str, Term]:
    def vectors(name: str) -> MetricView:
        return snapshot.vectors(name, exact=query.exact or query.threshold is not None)

    def words(text: str, **options: Any) -> Term:
        likes = _word_method(snapshot).describe_words(text)[None]
        return WordTerm(index=vectors(WORD_METHOD), likes=likes, **options)

    if query.text is not None:
        _word_method(snapshot)
    weights, given = _weights(snapshot, query, bool(liked)), query.descriptors or {}
    against, terms = [words(text) for text in query.unlike_texts], dict[str, Term]()
    for name, weight in weights.items():
        if name in given or liked:
            index = vectors(name)
            examples = [] if name in given else liked
            likes, unlikes = np.split(descriptors_of([*examples, *unliked], name), [len(examples)])
            likes = index.metric.checked(given[name], index.dim) if name in given else likes
            if not len(likes):
                raise InvalidInputError(f"The descriptors for '{name}' have no rows. Give one at least.")
            terms[name] = ExampleTerm(
                index=index, likes=likes, unlikes=unlikes if unliked else None, against=against, weight=weight
            )
        elif not (name == WORD_METHOD and query.text):
            raise InvalidInputError(f"'{name}' has nothing to search for. Give an example for it, or leave it out.")
    if query.text is not None:
        pictures = [ExampleTerm(index=vectors(WORD_METHOD), likes=one.descriptor(WORD_METHOD)[None]) for one in unliked]
        weight = sum(term.weight for term in terms.values()) or 1.0
        terms[WORDS if terms else WORD_METHOD] = words(query.text, against=against + pictures, weight=weight)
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
    method, index = palette_method(), snapshot.vectors(PALETTE_METHOD, exact=True)
    return CostTerm(index=index, sketches=method.sketches, costs=functools.partial(method.costs, wishes.parse(colors)))
