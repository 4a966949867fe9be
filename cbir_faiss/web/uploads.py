"""Pictures that visitors have uploaded. A URL names each one, so that Back and a reload show the same search."""

import dataclasses
import io
import secrets
import threading
from collections import OrderedDict

from cbir_faiss import UnreadableImageError
from cbir_faiss.images import read_picture
from cbir_faiss.text import printable

MAX_UPLOAD_MB = 200
_KEPT_BYTES, _KEPT_UPLOADS = 2 * MAX_UPLOAD_MB * 2**20, 200
_PREVIEW_SIDE = 1200


@dataclasses.dataclass(frozen=True, eq=False)
class Upload:
    token: str
    name: str
    data: bytes
    size: tuple[int, int]
    preview: bytes
    """A JPEG."""

    @property
    def url(self) -> str:
        return f"upload/{self.token}"


class Uploads:
    """In memory only. Those that have gone unused longest make room for new ones."""

    def __init__(self) -> None:
        self._kept: OrderedDict[str, Upload] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, name: str, data: bytes) -> Upload:
        try:
            image, size, *_ = read_picture(data, longest=_PREVIEW_SIDE)
        except UnreadableImageError as error:
            raise UnreadableImageError(name, error.reason) from error
        image.save(preview := io.BytesIO(), "JPEG", quality=85, comment=b"")
        upload, kept = Upload(secrets.token_hex(12), printable(name), data, size, preview.getvalue()), self._kept
        with self._lock:
            kept[upload.token] = upload
            while len(kept) > _KEPT_UPLOADS or sum(len(one.data) for one in kept.values()) > _KEPT_BYTES:
                kept.popitem(last=False)
        return upload

    def get(self, token: str) -> Upload | None:
        with self._lock:
            if token in self._kept:
                self._kept.move_to_end(token)
            return self._kept.get(token)
