"""The application: its routes, its static files, and its errors as pages or as JSON."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp

from zheval.core.errors import StopError, ZhevalError
from zheval.web.api import jobs as jobs_api
from zheval.web.api import labels as labels_api
from zheval.web.api import results as results_api
from zheval.web.api.operations import Fault, json_response
from zheval.web.charts import PLOTLY
from zheval.web.errors import HttpError
from zheval.web.guard import Guard
from zheval.web.pages import compare, evaluate, items, leaderboard, reference, review, runs, session
from zheval.web.rendering import render
from zheval.web.site import Site

_PAGES = (leaderboard, runs, items, compare, review, evaluate, reference, session)
_API = (results_api.api, labels_api.api, jobs_api.api)


def create_app(site: Site) -> ASGIApp:
    # FastAPI's own documentation pages would load their scripts from a CDN.
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.site, app.state.api = site, _API
    for module in (*_PAGES, *_API):
        app.include_router(module.router)
    plotly = StaticFiles(directory=str(PLOTLY))
    app.mount("/static/plotly", GZipMiddleware(plotly, compresslevel=1))
    app.mount("/static", StaticFiles(packages=[("zheval.web", "static")]))
    for kind in (ZhevalError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    return Guard(app, site.access)


def _explain(request: Request, error: Exception) -> Response:
    status, fault = _fault(error, operator=request.state.role == "operator")
    if request.scope["path"].startswith("/api/"):
        return json_response(fault, status)
    return render(request, "error", status, fault=fault, status=status)


def _fault(error: Exception, *, operator: bool) -> tuple[int, Fault]:
    match error:
        case HttpError():
            return error.status, Fault(error.cause, error.remedy)
        case ZhevalError():
            place = str(error.place) if operator and error.place else None
            status = 503 if isinstance(error, StopError) else 400
            return status, Fault(error.cause, error.remedy, place)
        case RequestValidationError():
            first = error.errors()[0]
            return 400, Fault(f"{first['loc'][:2][-1]} is not valid", f"{first['msg']}.")
        case HTTPException(status_code=404):
            return 404, Fault("there is no such page", "")
        case HTTPException():
            return error.status_code, Fault(error.detail, "")
    return 500, Fault("zheval has a fault here", "The server's terminal has the details.")
