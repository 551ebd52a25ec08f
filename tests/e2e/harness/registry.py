"""Real OCI registries on loopback: Distribution, the reference implementation."""

import base64
import contextlib
import hashlib
import http.client
import json
import re
import subprocess
import time
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from .certificates import Identity, certify
from .connection import WAIT_SECONDS
from .loopback import Exchange, LoopbackServer
from .paths import tool
from .process import wait_until_started

USER, PASSWORD = "publisher", "open-sesame-4417"
# The password's bcrypt hash, at the lowest cost.
_HASH = "$2b$04$a/pETm3gtu2icYZX/dtoBegK14TrsHcwr2OhvClPIO3O.IarL.yy2"

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
WASM_CONFIG = "application/vnd.wasm.config.v0+json"


def digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def basic(password: str = PASSWORD) -> str:
    return base64.b64encode(f"{USER}:{password}".encode()).decode()


class Registry:
    """With `login="password"` it takes only the user's. With `"token"`, as on public registries, anybody may pull."""

    def __init__(self, folder: Path, *, login: str | None = None, tls: bool = False) -> None:
        self._folder, self._log = folder, folder / "log"
        self._cleanup = contextlib.ExitStack()
        config: dict[str, Any] = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(folder)}},
            "http": {"addr": "127.0.0.1:0", "secret": "none"},
            # Lets a manifest give other addresses for its layers.
            "validation": {"disabled": True},
        }
        if tls or login == "token":
            identity = certify(folder, "tests", "IP:0.0.0.0", rsa=True)
            self.certificate = identity.cert
        if tls:
            config["http"]["tls"] = {"certificate": str(self.certificate), "key": str(identity.key)}
        if login == "password":
            (folder / "htpasswd").write_text(f"{USER}:{_HASH}\n")
            config["auth"] = {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}}
        if login == "token":
            issuer = self._cleanup.enter_context(_Issuer(identity))
            names = {"realm": issuer.url, "service": "tests", "issuer": "tests"}
            config["auth"] = {"token": names | {"rootcertbundle": str(self.certificate)}}
        (folder / "config.yml").write_text(json.dumps(config))
        with self._log.open("wb") as log:
            command = [tool("bin/docker-registry"), "serve", folder / "config.yml"]
            process = subprocess.Popen(command, env={}, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)
        address = re.compile(r'listening on 127\.0\.0\.1:(\d+)[",]')
        listening = wait_until_started(process, self._log, lambda: address.search(self._log.read_text()))
        self.port = int(listening[1])
        self.host = f"127.0.0.1:{self.port}"

    def close(self) -> None:
        self._cleanup.close()

    def stored(self, of: str) -> Path:
        """The file from which it serves the blob or manifest with this digest, unchecked."""
        name = of.removeprefix("sha256:")
        return self._folder / "docker/registry/v2/blobs/sha256" / name[:2] / name / "data"

    def put_blob(self, repository: str, media_type: str, data: bytes) -> dict[str, Any]:
        """Returns its descriptor."""
        upload = urlsplit(self._request("POST", f"/v2/{repository}/blobs/uploads/")["Location"])
        self._request("PUT", f"{upload.path}?{upload.query}&digest={digest(data)}", data)
        return {"mediaType": media_type, "digest": digest(data), "size": len(data)}

    def put_manifest(self, repository: str, tag: str, **members: Any) -> dict[str, Any]:
        """Returns its descriptor."""
        manifest = {"schemaVersion": 2, "mediaType": MANIFEST} | members
        data = json.dumps(manifest).encode()
        self._request("PUT", f"/v2/{repository}/manifests/{tag}", data, manifest["mediaType"])
        return {"mediaType": manifest["mediaType"], "digest": digest(data), "size": len(data)}

    def _request(self, method: str, path: str, body: bytes = b"", kind: str = "application/octet-stream") -> Any:
        with contextlib.closing(http.client.HTTPConnection(self.host, timeout=WAIT_SECONDS)) as connection:
            connection.request(method, path, body, {"Content-Type": kind})
            response = connection.getresponse()
            assert response.status < 300, response.read()
            return response.headers


class _Issuer(LoopbackServer):
    """The service that gives out a registry's bearer tokens."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        super().__init__(_TokenRequest)

    def token(self, access: list[dict[str, Any]]) -> str:
        def encoded(data: bytes) -> bytes:
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        header = {"typ": "JWT", "alg": "RS256", "x5c": ["".join(self._identity.cert.read_text().splitlines()[1:-1])]}
        claims = {"iss": "tests", "aud": "tests", "exp": int(time.time()) + 600, "access": access}
        signed = b".".join(encoded(json.dumps(part).encode()) for part in (header, claims))
        signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", self._identity.key], input=signed)
        return (signed + b"." + encoded(signature)).decode()


class _TokenRequest(Exchange):
    server: _Issuer

    def do_GET(self) -> None:
        actions = {None: ["pull"], f"Basic {basic()}": ["pull", "push"]}.get(self.headers["Authorization"])
        scopes = [scope.split(":") for scope in parse_qs(urlsplit(self.path).query).get("scope", [])]
        access = [{"type": kind, "name": name, "actions": actions} for kind, name, _ in scopes]
        body = json.dumps({"token": self.server.token(access)} if actions else {"details": "bad login"}).encode()
        self.answer(200 if actions else 401, body)
