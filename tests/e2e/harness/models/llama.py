"""A real model server. Its model can say a sentence, but not do a task."""

import contextlib
import http.client
import socket
import subprocess
from pathlib import Path

from ..paths import tool
from ..process import wait_until_started


class LlamaServer:
    name = "openai-chat:small"

    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": "llama-key-8c41d07e"}
        self._log = folder / "llama-server.log"
        command = [str(tool("bin/llama-server")), "--model", str(tool("model/small.gguf")), "--offline", "--jinja"]
        command += ["--host", "127.0.0.1", "--port", str(self.port), "--api-key", self.env["OPENAI_API_KEY"]]
        # Repeatable and short. Its threads spin, so more than one would crawl beside other tests.
        command += ["--temp", "0", "--n-predict", "48", "--ctx-size", "8192", "--parallel", "1", "--threads", "1"]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, env={"HOME": str(folder)}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_until_ready(self) -> None:
        wait_until_started(self._process, self._log, self._healthy)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _healthy(self) -> bool:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)
        with contextlib.closing(connection), contextlib.suppress(OSError):
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False
