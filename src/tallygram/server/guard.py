"""Who may ask. On loopback, only clients that address it as such; with a key, only its holders."""

import hmac
import re
from ipaddress import ip_address

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tallygram.base.errors import require

KEY_VARIABLE = "TALLYGRAM_API_KEY"

_KEY = re.compile("[!-~]+")


def is_loopback(host: str) -> bool:
    """By its spelling alone: any other name may point elsewhere tomorrow."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_exposure(host: str, key: str | None) -> None:
    require(
        key or is_loopback(host),
        f"serving on {host or 'every address'} needs an API key; "
        f"set {KEY_VARIABLE} to a long random one, which clients send as a bearer token",
    )
    require(not key or _KEY.fullmatch(key), f"{KEY_VARIABLE} must be ASCII, with no spaces")


def url_host(host: str) -> str:
    return f"[{host}]" if ":" in host else host


class KeyMiddleware:
    """Asks for the key under /api/, before any of the body is read."""

    def __init__(self, app: ASGIApp, key: str) -> None:
        self._app, self._key = app, key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if "/api/" in scope.get("path", ""):  # anywhere, as it may be mounted under a prefix
            scheme, _, key = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(key.strip(), self._key):
                problem = {"detail": "send the API key, as the header Authorization: Bearer KEY"}
                app = JSONResponse(problem, 401, {"WWW-Authenticate": "Bearer"})
        await app(scope, receive, send)
