"""Which methods an index holds. Each name has one set of parameters, so rows are never mixed."""

import dataclasses
from collections.abc import Iterable

from cbir_faiss.methods import Method, get_method
from cbir_faiss.methods.describing import Methods, by_name, listed
from cbir_faiss.store.stored_method import StoredMethod
from cbir_faiss.store.writer import Writer


def choose_methods(writer: Writer, methods: Methods, redo: str | Iterable[str]) -> None:
    """Add the `methods` that the index lacks, and empty those in `redo`."""
    redone = {redo} if isinstance(redo, str) else set(redo)
    chosen = listed(methods)
    configured = by_name(choice for choice in chosen if isinstance(choice, Method))
    for name in dict.fromkeys([*(one.name if isinstance(one, Method) else one for one in chosen), *sorted(redone)]):
        choice = configured.get(name, name)
        old = writer.methods.get(name)
        if old is None:
            writer.put_method(StoredMethod.empty(get_method(choice)))
        elif name in redone:
            new = StoredMethod.empty(choice if isinstance(choice, Method) else old.method)
            writer.put_method(dataclasses.replace(new, factory=old.factory, recall=old.recall))
        elif isinstance(choice, Method):
            old.require_same(choice)
