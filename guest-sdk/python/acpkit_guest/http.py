"""Requests to an agent's `hosts`, or with `browse`, GET requests to any public host.

A project that depends on `httpx` can use that instead: it sends through here.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypedDict, Unpack
from urllib.parse import urlencode

from . import _json, _wit
from .errors import Failure

_SECRET = re.compile(r"(.*)<acpkit-secret:(.+)>")
# As it is, or escaped in an address or a form.
_STRAY_SECRET = re.compile(rb"(<|%3C)acpkit-secret(:|%3A)[\w.-]+(>|%3E)")


class RequestOptions(TypedDict, total=False):
    params: Mapping[str, object]
    headers: Mapping[str, str]
    content: str | bytes
    json: object


@dataclass(frozen=True)
class Response:
    status_code: int
    # Where redirects led.
    url: str
    headers: list[tuple[str, str]]
    content: bytes

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    def json(self) -> Any:
        return _json.loads(self.text)

    def raise_for_status(self) -> Self:
        """Fails if the status is 400 or above."""
        if self.status_code >= 400:
            raise Failure(f"HTTP {self.status_code} from {self.url}")
        return self


def secret(name: str) -> str:
    """Stands for a declared secret at the end of a header's value, as in `f"Bearer {secret('KEY')}"`.

    The host fills it in. The guest never sees it.
    """
    return f"<acpkit-secret:{name}>"


def get(url: str, **options: Unpack[RequestOptions]) -> Response:
    return request("GET", url, **options)


def post(url: str, **options: Unpack[RequestOptions]) -> Response:
    return request("POST", url, **options)


def request(method: str, url: str, **options: Unpack[RequestOptions]) -> Response:
    """Sends a request, and follows redirects."""
    if unknown := options.keys() - RequestOptions.__optional_keys__:
        raise TypeError(f"a request has no option `{min(unknown)}`; it has {', '.join(RequestOptions.__annotations__)}")
    headers, body = dict(options.get("headers", {})), options.get("content", b"")
    if params := options.get("params"):
        url += ("&" if "?" in url else "?") + urlencode(params, doseq=True)
    if "json" in options:
        body = _json.dumps(options["json"])
        if "content-type" not in map(str.lower, headers):
            headers["content-type"] = "application/json"
    return send(method, url, headers.items(), body.encode() if isinstance(body, str) else body)


def send(method: str, url: str, headers: Iterable[tuple[str, str]], body: bytes) -> Response:
    """As `request`, for a request that is already encoded."""
    host, plain, secrets = _wit.http, [], []
    for name, value in headers:
        if found := _SECRET.fullmatch(value):
            secrets.append(host.SecretHeader(name, prefix=found[1], secret=found[2]))
        else:
            plain.append((name, value))
    texts = [url, *(value for _, value in plain), *(it.prefix for it in secrets)]
    if any(map(_STRAY_SECRET.search, [body, *(it.encode(errors="replace") for it in texts)])):
        raise Failure("a secret can go only at the end of a header's value, not in an address or a body", "invalid")
    response = _wit.call(host.send, host.Request(method, url, plain, secrets, body))
    return Response(response.status, response.url, response.headers, response.body)
