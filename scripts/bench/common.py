"""What the benchmarks share: where data lives, and how to time rivals fairly."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import platformdirs

CBIR = [sys.executable, "-m", "cbir_faiss"]
DATA = Path(os.environ.get("CBIR_DATA", Path(__file__).resolve().parents[3] / "shared" / "data"))
CACHE = Path(os.environ.get("CBIR_BENCH_CACHE", platformdirs.user_cache_path("cbir-faiss-bench")))


def photos(name: str) -> list[str]:
    found = sorted(str(path) for path in (DATA / name).rglob("*.jpg"))
    if not found:
        raise SystemExit(f"No photos in {DATA / name}. Set CBIR_DATA to the folder that holds {name}.")
    return found


def distinct_wang() -> list[str]:
    """WANG holds two photos twice (model-labelled): 918 again as 924, and 935 mirrored as 981."""
    return [path for path in photos("wang1000") if Path(path).stem not in ("924", "981")]


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def side_by_side(runs: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """Median seconds of each run after a warm-up. Runs take turns, so that drift hits all alike."""
    for run in runs.values():
        run()
    timings = [{name: seconds(run) for name, run in runs.items()} for _ in range(rounds)]
    return {name: statistics.median(timing[name] for timing in timings) for name in runs}
