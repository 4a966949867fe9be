"""Puts one picture, or many on all cores, to an index's keypoints."""

from collections.abc import Iterable, Sized

from cbir_faiss.collection.match.finder import Finder
from cbir_faiss.collection.match.matches import Answer, Match
from cbir_faiss.collection.match.queries import opened, path_of, with_folders_listed
from cbir_faiss.collection.originals import Example
from cbir_faiss.errors import MissingExtraError, UnknownMethodError, UnreadableImageError
from cbir_faiss.images.given import detached
from cbir_faiss.index.parallel import one_faiss_thread, serial_blas
from cbir_faiss.methods.registry import KEYPOINT_METHOD
from cbir_faiss.progress import Progress
from cbir_faiss.store.filters import Filter
from cbir_faiss.store.reader import Reader
from cbir_faiss.threads import in_order


def match(reader: Reader, query: Example, wanted: Filter) -> list[Match]:
    with reader.snapshot(with_thumbnails=True) as snapshot:
        if KEYPOINT_METHOD not in snapshot.methods:
            raise UnknownMethodError(
                f"The index has no keypoints. Add them with `cbir index --method {KEYPOINT_METHOD}`."
            )
        snapshot.stored(KEYPOINT_METHOD).describer()
        within, rows = snapshot.condition(wanted), snapshot.searched_rows(KEYPOINT_METHOD)
        with opened(snapshot, query) as asked:
            found = Finder(snapshot, snapshot.points(KEYPOINT_METHOD) if len(rows) else [], asked).matches()
        passing = snapshot.catalog.passing([one.id for one in found], within)
        return [one for one in found if one.id in passing]


def match_many(
    reader: Reader, queries: Iterable[Example], wanted: Filter, workers: int, progress: Progress
) -> list[Answer]:
    def answer(query: Example) -> Answer:
        try:
            return Answer(path_of(query), match(reader, query, wanted))
        except (UnreadableImageError, MissingExtraError) as error:
            return Answer(path_of(query), [], getattr(error, "reason", str(error)))

    listed: Iterable[Example] = with_folders_listed(map(detached, queries))
    if isinstance(queries, Sized):
        listed = list(listed)
    total, answers = len(listed) if isinstance(listed, list) else None, []
    with serial_blas():
        progress("Matching", 0, total)
        for one in in_order(answer, listed, workers, one_faiss_thread):
            answers.append(one)
            progress("Matching", len(answers), total)
    return answers
