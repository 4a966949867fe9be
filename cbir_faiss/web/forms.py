"""The API's multipart forms. Pydantic checks each as a whole, since FastAPI's way costs more than a small search."""

import contextlib
import functools
import posixpath
import typing
from collections.abc import AsyncIterator, Sequence
from typing import Annotated, Any, Literal, Self

from fastapi import HTTPException, Request, UploadFile
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from cbir_faiss import ImageIndex
from cbir_faiss.spelling import parse_where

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

    @classmethod
    def documented(cls) -> dict[str, Any]:
        """For the OpenAPI document."""
        content = {"multipart/form-data": {"schema": cls.model_json_schema()}}
        return {"requestBody": {"required": True, "content": content}}

    @classmethod
    @contextlib.asynccontextmanager
    async def sent_with(cls, request: Request) -> AsyncIterator[Self]:
        """An empty field counts as absent, as browsers send those that were not filled in."""
        async with request.form() as form:
            fields: dict[str, Any] = {}
            for name, value in form.multi_items():
                if value != "":
                    fields[name] = [*fields.get(name, ()), value] if name in _repeatable(cls) else value
            try:
                checked = cls.model_validate(fields)
            except ValidationError as error:
                raise HTTPException(422, said(error.errors())) from None
            yield checked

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


@functools.cache
def _repeatable(form: type[BaseModel]) -> set[str]:
    return {name for name, field in form.model_fields.items() if typing.get_origin(field.annotation) is list}


def said(faults: Sequence[Any]) -> str:
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in faults[:5])
