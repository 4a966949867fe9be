"""Two Dask workers beside two threads on camera JPEGs, and how many images a second the one writer can commit."""

import os
import shutil
import tempfile
from concurrent.futures import Executor, Future
from pathlib import Path

from collection import collages
from common import photos, side_by_side

import cbir_faiss as cbir
from cbir_faiss.describing.cluster import dask_executor
from cbir_faiss.describing.jobs import Batch


class InstantWorkers(Executor):
    """Answers every batch with the first one's results under new hashes, so that only the writer takes time."""

    first: Batch | None = None

    def submit(self, job, locations):
        self.first = self.first or job(locations)
        count, future = len(locations), Future()
        outcomes = [outcome._replace(hash=os.urandom(16)) for outcome in self.first.outcomes[:count]]
        future.set_result(Batch(outcomes, {name: rows[:count] for name, rows in self.first.descriptors.items()}))
        return future


def indexed(folder: Path, directory: Path, **options: object) -> cbir.SyncReport:
    shutil.rmtree(directory, ignore_errors=True)
    with cbir.ImageIndex.create(directory) as index:
        return index.add(folder, **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder, directory = Path(temporary) / "camera", Path(temporary) / "index"
        folder.mkdir()
        for number, path in enumerate(photos("camera") * 40):
            shutil.copyfile(path, folder / f"{number}.jpg")
        with dask_executor("local", 2) as (executor, workers):
            runs = {
                "threads": lambda: indexed(folder, directory, jobs=2),
                "dask": lambda: indexed(folder, directory, executor=executor, jobs=workers),
            }
            taken = side_by_side(runs, 3)
        print(
            f"threads {200 / taken['threads']:.1f}/s, Dask {200 / taken['dask']:.1f}/s "
            f"({taken['threads'] / taken['dask']:.0%})"
        )

        many, reports = collages(10_000), []
        total = side_by_side({"writer": lambda: reports.append(indexed(many, directory, executor=InstantWorkers()))}, 1)
        print(f"writer alone: {10_000 / (total['writer'] - reports[-1].faiss_seconds):.0f} images/s, listing included")
