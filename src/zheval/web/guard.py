"""The checks that every request passes before any route, and the headers of every response."""

from fastapi import Request
from fastapi.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from zheval.web.access import Access
from zheval.web.links import link

SESSION_COOKIE = "zheval_session"

_MOST_BYTES = 1_000_000
_OPEN_PATHS = ("/login", "/language")

# Plotly adds an empty style element and fills it by script. The hash is that of the empty text.
_EMPTY = "'sha256-47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU='"
_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY}; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class Guard:
    """A route that is added later is closed to strangers without having to say so."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        static = scope["path"].startswith("/static/")
        headers = _HEADERS | {"cache-control": "no-cache" if static else "no-store"}

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                added = [(name.encode(), value.encode()) for name, value in headers.items()]
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        request.state.role = self._access.role(
            token.strip() if scheme.lower() == "bearer" else "",
            request.cookies.get(SESSION_COOKIE, ""),
        )
        response = self._refusal(request)
        if not (response or request.state.role or static or scope["path"] in _OPEN_PATHS):
            response = _ask_for_token(request)
        return await (response or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        host = headers.get("host", "")
        if not self._access.answers_to(host):
            return PlainTextResponse(
                "This server does not answer to that host name. --allow-host NAME adds one.", 421
            )
        # The scheme is left open, since a proxy in front may be the one that speaks TLS.
        foreign = headers.get("origin") not in (None, f"http://{host}", f"https://{host}")
        writes = request.method not in ("GET", "HEAD")
        if foreign or (writes and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
            return PlainTextResponse("This server takes no request from another site's page.", 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _MOST_BYTES:
            return PlainTextResponse(f"Give a Content-Length of at most {_MOST_BYTES:,}.", 413)
        return None


def _ask_for_token(request: Request) -> Response:
    path, query = request.scope["path"], request.url.query
    if path.startswith("/api/"):
        fault = {"cause": "this needs a token", "remedy": "Send Authorization: Bearer TOKEN."}
        return JSONResponse(fault, 401, {"www-authenticate": "Bearer"})
    back = (f"{path}?{query}" if query else path) if request.method == "GET" else None
    return RedirectResponse(link("/login", back=back), 303)
