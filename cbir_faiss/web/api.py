"""The JSON API. Pictures come only as uploads or by id, so no request can name a file or a URL to open."""

from collections.abc import Callable
from typing import Annotated, Any

import anyio.to_thread
from fastapi import FastAPI, HTTPException, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from cbir_faiss import CbirError, ImageIndex, IndexNotFoundError, Photo, Query, StorageError, __version__
from cbir_faiss.arguments import worker_count
from cbir_faiss.collection import Answer, results
from cbir_faiss.spelling import parse_crop, parse_weights
from cbir_faiss.web import schemas
from cbir_faiss.web.bodies import BodyLimit, StrictJSON
from cbir_faiss.web.forms import MOST_RESULTS, Match, Search, said

PREFIX = "/api/v1"


def api(index: Callable[[], ImageIndex], most_bytes: int) -> FastAPI:
    app = FastAPI(
        title="cbir-faiss",
        version=__version__,
        docs_url=None,  # those pages load scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        default_response_class=StrictJSON,
        responses={status: {"model": schemas.Problem} for status in (400, 401, 404, 413, 422, 503)},
        servers=[{"url": PREFIX}],
    )
    app.add_middleware(BodyLimit, most=most_bytes)
    workers = anyio.CapacityLimiter(2 * worker_count())  # more would only hold more pictures in memory

    async def answered(work: Callable[[ImageIndex], Any]) -> Response:
        return await anyio.to_thread.run_sync(lambda: StrictJSON(work(index())), limiter=workers)

    def known(photos: ImageIndex, image_id: int) -> Photo:
        if (photo := photos.photo(image_id)) is None:
            raise HTTPException(404, f"The index has no photo {image_id}.")
        return photo

    @app.post("/search", response_model=list[schemas.Hit], openapi_extra=Search.documented())
    async def search(request: Request) -> Response:
        """The photos nearest to examples, words or colours, as `cbir search --json` gives them."""

        def work(photos: ImageIndex) -> Any:
            query = Query(
                examples=[*(upload.file.read() for upload in form.image), *(known(photos, one) for one in form.id)],
                unlike=[upload.file.read() for upload in form.unlike],
                colors=form.color or None,
                method=parse_weights(form.method),
                k=form.k or (form.threshold and MOST_RESULTS),  # type: ignore[arg-type]
                crop=parse_crop(form.crop),
                **{
                    name: getattr(form, name)
                    for name in ("text", "unlike_text", "exact", "expand", "threshold", "combine")
                },
                **form.of(photos),
            )
            return results.hit_records(photos.search(query))

        async with Search.sent_with(request) as form:
            return await answered(work)

    @app.post("/match", response_model=list[schemas.Answer], openapi_extra=Match.documented())
    async def match(request: Request) -> Response:
        """The originals of each upload, as `cbir match --json` gives them."""

        def work(photos: ImageIndex) -> Any:
            filters = form.of(photos)
            return results.answer_records(
                [Answer(one.filename, photos.match(one.file.read(), **filters)) for one in form.image]
            )

        async with Match.sent_with(request) as form:
            return await answered(work)

    @app.get("/photos/{id}", response_model=schemas.Photo)
    async def photo(id: Annotated[int, Path(ge=0, le=2**53)]) -> Response:
        return await answered(lambda photos: results.photo_record(known(photos, id)))

    @app.get("/photos/{id}/thumbnail", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
    def thumbnail(id: Annotated[int, Path(ge=0, le=2**53)]) -> Response:
        if (jpeg := index().thumbnail(known(index(), id))) is None:
            raise HTTPException(404, f"Photo {id} has no picture.")
        return Response(jpeg, media_type="image/jpeg")

    @app.get("/info", response_model=dict[str, Any])
    async def info() -> Response:
        """As `cbir info --json`."""
        return await answered(ImageIndex.info)

    @app.exception_handler(CbirError)
    async def refused(request: Request, error: CbirError) -> JSONResponse:
        return StrictJSON({"detail": str(error)}, 503 if isinstance(error, StorageError | IndexNotFoundError) else 400)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        return StrictJSON({"detail": said(error.errors())}, 422)

    return app
