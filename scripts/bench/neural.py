"""The neural methods through `cbir index`, beside stock transformers and rclip's architecture.

Usage: neural.py stock    speed and quality beside stock transformers
       neural.py corel    words on Corel's class names, beside the model in floats
       neural.py curve    siglip with fewer patches and merged tokens, beside rclip's architecture
"""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
from common import CACHE, CBIR, DATA, photos, seconds, side_by_side
from PIL import Image

import cbir_faiss as cbir
from cbir_faiss.methods.neural import encoders, models

CURVE = [(0, 10), (0, 18), (192, 10), (160, 0), (160, 4)]
COREL_PER_CLASS = 15


def corel_sample() -> Path:
    for folder in sorted(path for path in (DATA / "corel10800").iterdir() if path.is_dir()):
        (sample := CACHE / "corel-sample" / folder.name).mkdir(parents=True, exist_ok=True)
        paths = sorted(folder.glob("*.jpg"))
        for path in paths[:: len(paths) // COREL_PER_CLASS][:COREL_PER_CLASS]:
            shutil.copy(path, sample)
    return CACHE / "corel-sample"


def files_and_labels(folder: Path) -> tuple[list[Path], np.ndarray]:
    paths = sorted(folder.resolve().rglob("*.jpg"))
    return paths, np.array([path.parent.name for path in paths])


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def ours(folder: Path, work: Path, name: str, *options: str) -> tuple[np.ndarray, float]:
    """Descriptors, and the whole process's photos a second."""
    shutil.rmtree(work, ignore_errors=True)
    command = [*CBIR, "index", folder, "--method", name, "--index", work, *options]
    taken = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    with cbir.ImageIndex(work) as index:
        ids = [index.photo(path).id for path in files_and_labels(folder)[0]]
        return unit(index.vectors(name).descriptors(ids)), len(ids) / taken


def stock(folder: Path, name: str) -> tuple[np.ndarray, float]:
    """Batches of eight in floats, timed from after the model has loaded."""
    files = models.fetch(cbir.get_method(name).model)
    model, paths, rows = transformers.AutoModel.from_pretrained(files.folder).eval(), files_and_labels(folder)[0], []

    @torch.inference_mode()
    def describe() -> None:
        for start in range(0, len(paths), 8):
            squares = np.array([square(path) for path in paths[start : start + 8]])
            batch = torch.tensor(
                ((squares / 255 - files.mean) / files.spread).transpose(0, 3, 1, 2), dtype=torch.float32
            )
            rows.append(getattr(model, "vision_model", model)(pixel_values=batch).pooler_output.numpy())

    taken = seconds(describe)
    return unit(np.vstack(rows)), len(paths) / taken


def square(path: Path, side: int = 224) -> np.ndarray:
    return np.asarray(Image.fromarray(cbir.load_image(path)).resize((side, side), Image.Resampling.BICUBIC))


def in_floats(graph: bytes, paths: list[Path], side: int = 224) -> np.ndarray:
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return unit(np.vstack([*pool.map(lambda path: session.run(None, {"pixels": square(path, side)})[0], paths)]))


def mean_average_precision(distances: np.ndarray, labels: np.ndarray) -> float:
    np.fill_diagonal(distances := distances.copy(), np.inf)
    right = (labels[np.argsort(distances, axis=1)] == labels[:, None])[:, :-1]
    return float(np.mean((right.cumsum(axis=1) / np.arange(1, len(labels)) * right).sum(axis=1) / right.sum(axis=1)))


def phrases(labels: np.ndarray) -> list[str]:
    """Corel's class names start with a group, as in `wl_lion`, and one has nothing more."""
    return [label.split("_", 1)[-1].replace("_", " ") or "scenery" for label in np.unique(labels)]


def precision(words: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> float:
    return float((labels[np.argsort(-words @ rows.T, axis=1)[:, :10]] == np.unique(labels)[:, None]).mean())


def our_words(labels: np.ndarray) -> np.ndarray:
    return np.array([cbir.get_method("siglip").describe_words(text) for text in phrases(labels)])


@torch.inference_mode()
def stock_words(labels: np.ndarray) -> np.ndarray:
    folder = models.fetch(cbir.get_method("siglip").model).folder
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"), pad_token="</s>")
    ids = tokenizer(phrases(labels), padding="max_length", max_length=64, return_tensors="pt").input_ids
    return transformers.AutoModel.from_pretrained(folder).text_model(input_ids=ids).pooler_output.numpy()


def beside_stock(work: Path) -> None:
    for dataset in ("ukbench200", "wang1000"):
        labels, scaled = files_and_labels(DATA / dataset)[1], []
        for name in ("dinov2", "siglip"):
            cbir.describe(photos(dataset)[0], name)
            (rows, rate), (floats, stock_rate) = ours(DATA / dataset, work, name), stock(DATA / dataset, name)
            scores = [mean_average_precision(1 - one @ one.T, labels) for one in (rows, floats)]
            print(f"{dataset}, {name}: {rate:.1f}/s, stock {stock_rate:.1f}/s ({rate / stock_rate:.2f}×)", end="; ")
            print(
                f"mAP {scores[0]:.4f}, stock {scores[1]:.4f}; cosine {(rows * floats).sum(axis=1).mean():.4f}",
                flush=True,
            )
            scaled.append((distances := 1 - rows @ rows.T) / distances.mean(axis=1, keepdims=True))
        print(f"{dataset}, fused: mAP {mean_average_precision(sum(scaled), labels):.4f}")
    words = precision(our_words(labels), rows, labels), precision(stock_words(labels), floats, labels)
    print("wang1000, words: P@10 {:.3f}, stock {:.3f}".format(*words))
    searches = {
        "example": [photos("wang1000")[0]],
        "new example": [photos("ukbench200")[0]],
        "words": ["--text", "a bus"],
    }
    runs = {
        name: lambda asked=asked: subprocess.run([*CBIR, "search", *asked, "-i", work], check=True, capture_output=True)
        for name, asked in searches.items()
    }
    print({name: round(taken, 2) for name, taken in side_by_side(runs).items()}, flush=True)


def on_corel(work: Path) -> None:
    """Our own graph in floats stands for the float model, which it equals in the tests, at twice the speed."""
    paths, labels = files_and_labels(corel := corel_sample())
    floats = in_floats(encoders.for_pictures(models.fetch(cbir.get_method("siglip").model), None, 0, False), paths)
    words = (
        precision(our_words(labels), ours(corel, work, "siglip")[0], labels),
        precision(stock_words(labels), floats, labels),
    )
    print("corel sample, words: P@10 {:.3f}, in floats {:.3f}".format(*words))


def curve(work: Path) -> None:
    config = transformers.CLIPVisionConfig(image_size=256, patch_size=32)
    transformers.CLIPVisionModelWithProjection(config).save_pretrained(work.with_name("rclip"))
    graph = encoders.for_pictures(models.fetch(str(work.with_name("rclip"))), None, 0, False)
    paths = files_and_labels(DATA / "wang1000")[0][:500]
    peer = len(paths) / (
        seconds(lambda: in_floats(graph, paths, 256)) - seconds(lambda: in_floats(graph, paths[:1], 256))
    )
    print(f"rclip's architecture in floats: {peer:.1f}/s")
    print("| Side | Merge | Photos/s | × rclip | WANG mAP | P@10: WANG, Corel |")
    folders = DATA / "wang1000", corel_sample()
    labels = [files_and_labels(folder)[1] for folder in folders]
    words = [our_words(one) for one in labels]
    for side, merge in CURVE:
        cbir.describe(paths[0], cbir.get_method("siglip", side=side, merge=merge))
        options = "--param", f"siglip.side={side}", "--param", f"siglip.merge={merge}"
        rows, (rate, _) = zip(*(ours(folder, work, "siglip", *options) for folder in folders), strict=True)
        scores = ", ".join(f"{precision(*three):.3f}" for three in zip(words, rows, labels, strict=True))
        quality = mean_average_precision(1 - rows[0] @ rows[0].T, labels[0])
        print(f"| {side or 224} | {merge} | {rate:.1f} | {rate / peer:.2f} | {quality:.3f} | {scores} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        {"stock": beside_stock, "corel": on_corel, "curve": curve}[sys.argv[1]](Path(temporary) / "index.cbir")
