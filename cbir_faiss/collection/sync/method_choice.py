"""Which methods an index holds. Each name has one set of parameters, so rows are never mixed."""

import dataclasses
from collections.abc import Iterable

from cbir_faiss.errors import InvalidInputError
from cbir_faiss.methods import Method, get_method
from cbir_faiss.methods.describing import Methods, by_name, listed
from cbir_faiss.store.stored_method import StoredMethod, require_method
from cbir_faiss.store.writer import Writer


def choose_methods(
    writer: Writer, methods: Methods, redo: str | Iterable[str], drop: str | Iterable[str]
) -> dict[str, StoredMethod]:
    """Add the `methods` that the index lacks, and remove those in `drop`. Returns empty successors for `redo`."""
    replacements = {}
    redone, dropped = ({names} if isinstance(names, str) else set(names) for names in (redo, drop))
    for name in sorted(dropped):
        writer.drop_method(require_method(writer.methods, name).name)
    chosen = listed(methods)
    configured = by_name(choice for choice in chosen if isinstance(choice, Method))
    for name in dict.fromkeys([*(one.name if isinstance(one, Method) else one for one in chosen), *sorted(redone)]):
        if name in dropped:
            raise InvalidInputError(f"'{name}' is to be both built and dropped. Choose one of the two.")
        choice = configured.get(name, name)
        old = writer.methods.get(name)
        if old is None:
            writer.put_method(StoredMethod.empty(get_method(choice)))
        elif name in redone and old.is_external:
            raise InvalidInputError(f"'{name}' holds descriptors of your own, which cannot be computed here.")
        elif name in redone:
            new = StoredMethod.empty(choice if isinstance(choice, Method) else old.method)
            new = dataclasses.replace(new, factory=old.factory, recall=old.recall)
            if old.images and old.is_intact(writer.directory):
                replacements[name] = new
            else:  # there is nothing to lose
                writer.put_method(new)
        elif isinstance(choice, Method):
            old.require_same(choice)
    if not writer.methods:
        raise InvalidInputError("An index needs at least one method. Add another first, or drop the whole index.")

    return replacements
