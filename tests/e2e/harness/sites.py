"""Web sites on loopback, for guests to reach or be kept from."""

import contextlib
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

from .loopback import Exchange, LoopbackServer


@dataclass
class Visit:
    method: str
    path: str
    # With names in lower case.
    headers: dict[str, str]
    body: bytes


class Site:
    """`/echo` repeats the Authorization header, `/loop` redirects to itself, and any other path says `a page`."""

    def __init__(self) -> None:
        self.visits: list[Visit] = []
        self.connections = 0
        first = _Server(self)
        self._servers = [first]
        self.port, self.host, self.url = first.port, first.host, first.url
        # `localhost` must lead here whichever address it resolves to.
        with contextlib.suppress(OSError):
            self._servers.append(_Server(self, self.port, ipv6=True))

    def redirect(self, to: str, status: int = 302) -> str:
        return f"{self.url}/redirect?{urlencode({'to': to, 'status': status})}"

    def forget(self) -> None:
        self.visits, self.connections = [], 0

    def close(self) -> None:
        for server in self._servers:
            server.close()


@dataclass
class Sites:
    """The `caller` component requests the first two."""

    named: Site
    other: Site
    stranger: Site

    def __iter__(self) -> Any:
        return iter((self.named, self.other, self.stranger))


class _Server(LoopbackServer):
    def __init__(self, site: Site, port: int = 0, *, ipv6: bool = False) -> None:
        self.site = site
        super().__init__(_Page, port, ipv6=ipv6)

    def verify_request(self, *_: Any) -> bool:
        self.site.connections += 1
        return True


class _Page(Exchange):
    server: _Server

    def do_GET(self) -> None:
        headers = self.lowered_headers
        self.server.site.visits.append(Visit(self.command, self.path, headers, self.read_body()))
        url, status, extra, body = urlsplit(self.path), 200, {}, b"a page"
        match url.path:
            case "/redirect":
                query = parse_qs(url.query)
                status, extra = int(query["status"][0]), {"Location": query["to"][0]}
            case "/loop":
                status, extra = 302, {"Location": "/loop"}
            case "/echo":
                extra, body = {"X-Echo": headers["authorization"]}, headers["authorization"].encode()
            case "/bytes":
                body = b"x" * int(url.query)
        self.answer(status, body, extra)

    do_POST = do_DELETE = do_GET
