"""The API's OpenAPI document, and a page that is made from it."""

from fastapi import APIRouter, Request, Response

from zheval.web.api.operations import document, json_response
from zheval.web.rendering import render

router = APIRouter()


@router.get("/api")
def reference(request: Request) -> Response:
    return render(request, "reference", document=document(request.app.state.api))


@router.get("/api/openapi.json")
def openapi(request: Request) -> Response:
    return json_response(document(request.app.state.api))
