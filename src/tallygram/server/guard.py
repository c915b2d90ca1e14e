"""Who may ask. On loopback, only clients that address it as such; with a key, only its holders."""

import hmac
import re
from functools import lru_cache
from ipaddress import ip_address

from starlette.types import ASGIApp, Receive, Scope, Send

from tallygram.base.errors import require
from tallygram.server.route import problem

KEY_VARIABLE = "TALLYGRAM_API_KEY"

_HOST = re.compile(r"(?:\[([^]]+)]|([^:]+))(?::[0-9]+)?")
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


class Guard:
    """Refuses a request before any of its body is read.

    The Host is checked because a site can point its own name at loopback, and so read the answers.
    """

    def __init__(self, app: ASGIApp, check_host: bool, key: str | None) -> None:
        self._app, self._check_host, self._key = app, check_host, (key or "").encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers = dict(scope["headers"])
        if self._check_host and not _names_loopback(headers.get(b"host", b"")):
            return problem(400, "the Host header must be localhost or a loopback address")
        if self._key and "/api/" in scope["path"]:  # anywhere, as the app may be mounted
            scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(key.strip(), self._key):
                cure = "send the API key, as the header Authorization: Bearer KEY"
                return problem(401, cure, {"WWW-Authenticate": "Bearer"})
        return None


@lru_cache(16)
def _names_loopback(header: bytes) -> bool:
    match = _HOST.fullmatch(header.decode("latin-1"))
    return bool(match and is_loopback(match[1] or match[2]))
