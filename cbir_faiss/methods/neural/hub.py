"""A model's files from Hugging Face, in that hub's usual cache. They are fetched once, and never asked about again."""

import hashlib
import logging
from collections.abc import Collection
from pathlib import Path

import filelock

from cbir_faiss import durable

_SETTINGS = ("config.json", "preprocessor_config.json", "tokenizer.json")


def folder_of(name: str, needed: Collection[str]) -> Path:
    """The cached copy if there is one, so that the weights never change under an index."""
    from huggingface_hub import constants

    home = Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    if folder := _cached(home, needed):
        return folder
    from huggingface_hub import HfApi

    commit = HfApi().model_info(name).sha or "main"
    (folder := home / "snapshots" / commit).mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(home / "cbir-download.lock"):
        _download(name, commit, folder)
        (home / "refs").mkdir(exist_ok=True)
        with durable.replacing(home / "refs" / "main") as file:
            file.write(commit.encode())
    return folder


def _cached(home: Path, needed: Collection[str]) -> Path | None:
    if not (reference := home / "refs" / "main").exists():
        return None
    folder = home / "snapshots" / reference.read_text().strip()
    return folder if any(folder.glob("*.safetensors")) and all((folder / name).exists() for name in needed) else None


def _download(name: str, commit: str, folder: Path) -> None:
    """The hub's own client starts again after an interruption, so this keeps what has arrived."""
    from huggingface_hub import HfApi, hf_hub_url
    from huggingface_hub.file_download import http_get
    from huggingface_hub.hf_api import RepoFile
    from huggingface_hub.utils import build_hf_headers

    listed = (one for one in HfApi().list_repo_tree(name, revision=commit) if isinstance(one, RepoFile))
    # Never pickled weights, and never code.
    files = [
        one for one in listed if one.path in _SETTINGS or (one.path.endswith(".safetensors") and "/" not in one.path)
    ]
    if not any(one.path.endswith(".safetensors") for one in files):
        raise ValueError("it has no safetensors weights")
    missing = [one for one in files if not (folder / one.path).exists()]
    size = sum(one.size for one in missing)
    logging.getLogger(__name__).info("Downloading %s from Hugging Face: %.0f MB. This happens once.", name, size / 1e6)
    for one in missing:
        with (part := folder / f"{one.path}.part").open("a+b") as file:
            url, headers = hf_hub_url(name, one.path, revision=commit), build_hf_headers()
            http_get(
                url, file, resume_size=file.tell(), headers=headers, expected_size=one.size, displayed_filename=one.path
            )
            durable.flush(file)
            file.seek(0)
            is_whole = not one.lfs or hashlib.file_digest(file, "sha256").hexdigest() == one.lfs.sha256
        if not is_whole:
            part.unlink()
            raise ValueError(f"{one.path} arrived damaged")
        part.replace(folder / one.path)
