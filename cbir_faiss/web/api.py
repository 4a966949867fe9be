"""The JSON API. Pictures come only as uploads or by id, so no request can name a file or a URL to open."""

import posixpath
from collections.abc import Callable
from typing import Annotated, Any, Literal

import anyio.to_thread
from fastapi import FastAPI, Form, HTTPException, Path, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from cbir_faiss import CbirError, ImageIndex, IndexNotFoundError, Photo, Query, StorageError, __version__
from cbir_faiss.arguments import worker_count
from cbir_faiss.collection import Answer, results
from cbir_faiss.spelling import parse_crop, parse_weights, parse_where
from cbir_faiss.web import schemas
from cbir_faiss.web.bodies import BodyLimit, StrictJSON

PREFIX = "/api/v1"
MOST_RESULTS, MOST_EXAMPLES, _LONGEST_TEXT = 1000, 32, 2000

Text = Annotated[str, Field(max_length=_LONGEST_TEXT)]
Texts = Annotated[list[Text], Field(max_length=MOST_EXAMPLES)]
Uploads = Annotated[list[UploadFile], Field(max_length=MOST_EXAMPLES)]
Id = Annotated[int, Field(ge=0, le=2**53)]


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a mistyped filter must not pass for none

    under: Text | None = Field(None, description="One of the index's folders, or a folder in one.")
    taken: Text | None = Field(None, examples=["2019", "2019-06..2020-02-14"])
    camera: Text | None = None
    shape: Literal["landscape", "portrait", "square"] | None = None
    min_megapixels: float | None = Field(None, ge=0, le=1e6)
    where: Texts = Field([], description="KEY=VALUE")

    def of(self, photos: ImageIndex) -> dict[str, Any]:
        under = self.under and (
            self.under if "://" in self.under else posixpath.normpath(self.under.replace("\\", "/"))
        )
        if under and not any(
            f"{under}/".startswith(root.replace("\\", "/").rstrip("/") + "/") for root in photos.roots
        ):
            raise HTTPException(400, "`under` is in none of the index's folders.")
        if under and "\0" in under:
            raise HTTPException(400, "`under` holds a null character.")
        plain = {name: getattr(self, name) for name in ("taken", "camera", "shape", "min_megapixels")}
        return plain | {"under": under or None, "where": parse_where(self.where)}


class Search(Filters):
    image: Uploads = Field([], description="Examples.")
    id: list[Id] = Field([], max_length=MOST_EXAMPLES, description="Indexed photos as examples.")
    text: Text | None = None
    unlike: Uploads = []
    unlike_text: Texts = []
    color: Texts = Field([], description="COLOR[:SHARE]")
    method: Texts = Field([], description="NAME[:WEIGHT]")
    k: int | None = Field(None, ge=1, le=MOST_RESULTS)
    crop: Text | None = Field(None, description="X,Y,W,H")
    exact: bool = False
    expand: bool = False
    threshold: float | None = Field(None, gt=0, le=1)
    combine: Literal["and", "or"] = "and"


class Match(Filters):
    image: Uploads = Field(min_length=1)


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

    @app.post("/search", response_model=list[schemas.Hit])
    async def search(form: Annotated[Search, Form(media_type="multipart/form-data")]) -> Response:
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

        return await answered(work)

    @app.post("/match", response_model=list[schemas.Answer])
    async def match(form: Annotated[Match, Form(media_type="multipart/form-data")]) -> Response:
        """The originals of each upload, as `cbir match --json` gives them."""

        def work(photos: ImageIndex) -> Any:
            filters = form.of(photos)
            return results.answer_records(
                [Answer(one.filename, photos.match(one.file.read(), **filters)) for one in form.image]
            )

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
        faults = (f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}" for fault in error.errors()[:5])
        return StrictJSON({"detail": "; ".join(faults)}, 422)

    return app
