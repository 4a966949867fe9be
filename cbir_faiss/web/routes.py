"""Pictures by index and id, so that browsers fetch them in parallel and cache them."""

import io
import os
from collections.abc import Iterator
from typing import IO
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from cbir_faiss import CbirError, Photo
from cbir_faiss.text import printable
from cbir_faiss.web.site import Site

_VIEW_SIDE = 1600
_CACHED = {"cache-control": "private, max-age=86400", "x-content-type-options": "nosniff"}


def photo_url(label: str, photo: Photo, kind: str = "thumbnail") -> str:
    return f"photo/{quote(label, safe='')}/{photo.id}/{kind}?v={photo.hash.hex()[:12]}"


def file_name(photo: Photo) -> str:
    return printable(os.path.basename(photo.path))


def photo_route(site: Site) -> Route:
    def respond(request: Request) -> Response:
        label, image_id, kind = (request.path_params[key] for key in ("index", "id", "kind"))
        try:
            photos = site.open(label)
            photo = photos.photo(image_id)
            if photo and kind == "thumbnail" and (thumbnail := photos.thumbnail(photo)):
                return Response(thumbnail, media_type="image/jpeg", headers=_CACHED)
            if photo and kind == "view":
                photos.picture(photo, longest=_VIEW_SIDE).save(view := io.BytesIO(), "JPEG", quality=88, comment=b"")
                return Response(view.getvalue(), media_type="image/jpeg")
            if photo and kind == "original":
                attachment = {"content-disposition": f"attachment; filename*=UTF-8''{quote(file_name(photo))}"}
                return StreamingResponse(_chunks(photos.original(photo)), 200, attachment, "application/octet-stream")
        except CbirError:
            return PlainTextResponse("This photo is offline, or has changed since it was indexed.", 404)
        return PlainTextResponse("The index has no such photo.", 404)

    return Route("/photo/{index}/{id:int}/{kind}", respond)


def upload_route(site: Site) -> Route:
    async def respond(request: Request) -> Response:
        if upload := site.uploads.get(request.path_params["token"]):
            return Response(upload.preview, media_type="image/jpeg", headers=_CACHED)
        return PlainTextResponse("That upload is no longer here.", 404)

    return Route("/upload/{token}", respond)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(2**20), b"")
