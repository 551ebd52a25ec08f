"""A Chat Completions server that costs as little as it can. It keeps no state: each prompt carries its own `Order`.

Run as a program, it prints its port and serves until stdin closes.
"""

import base64
import contextlib
import functools
import json
import secrets
import socket
import sys
import threading
import time
from dataclasses import dataclass, field
from typing import Any, BinaryIO

OPEN, CLOSE = b"@order:", b":order@"
EVENTS_A_WRITE = 64
# Between lone chunks, so that each has reached the client long before the next is sent.
PAUSE_SECONDS = 0.004
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
LAST = b"0\r\n\r\n"

# A tool's name, its arguments, and text that its result must hold. JSON must not need to escape that text.
Call = tuple[str, dict[str, Any], str]


@dataclass
class Order:
    """The model makes each round of calls, then answers with `heading` and what the other fields ask for."""

    rounds: list[list[Call]] = field(default_factory=list)
    chunks: int = 0
    # This many bytes more, in both the prompt and the answer.
    padding: int = 0
    # The last call's result.
    echo: bool = False
    # This many lone chunks, each holding the time at which it was sent.
    stamps: int = 0
    # Nothing, until the caller hangs up.
    stall: bool = False
    tag: str = field(default_factory=lambda: secrets.token_hex(4))

    @property
    def prompt(self) -> str:
        encoded = base64.b64encode(json.dumps(vars(self)).encode())
        return (OPEN + encoded + CLOSE).decode() + filler(self.padding)

    def heading(self, prompts: int) -> str:
        """It counts the prompts that the model was sent, so a host that drops history gives a wrong answer."""
        return f"{self.tag} after {prompts}: "

    def answer(self, prompts: int) -> str:
        return self.heading(prompts) + filler(self.padding) + "".join(numbered(self.chunks))


def filler(size: int) -> str:
    sentence = 'The "parser" reads each line, and keeps what it needs.\n'
    return (sentence * (size // len(sentence) + 1))[:size]


def numbered(count: int) -> list[str]:
    return [f"w{number} " for number in range(count)]


def _read_body(stream: BinaryIO) -> bytes | None:
    length = 0
    while (line := stream.readline()) != b"\r\n":
        if not line:
            return None
        if line.lower().startswith(b"content-length:"):
            length = int(line.partition(b":")[2])
    return stream.read(length)


def _frame(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def _event(delta: dict[str, Any], finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "bench", "choices": [choice]}
    return _frame(json.dumps(chunk, separators=(",", ":")))


@functools.cache
def _ending(reason: str) -> bytes:
    usage = json.dumps({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10}})
    return _event({}, reason) + _frame(usage) + _frame("[DONE]") + LAST


@functools.cache
def _writes(chunks: int) -> list[bytes]:
    events = [_event({"content": text}) for text in numbered(chunks)]
    return [b"".join(events[at : at + EVENTS_A_WRITE]) for at in range(0, chunks, EVENTS_A_WRITE)]


@functools.lru_cache(1)
def _decode(encoded: bytes) -> Order:
    return Order(**json.loads(base64.b64decode(encoded)))


def _reply(body: bytes, connection: socket.socket) -> None:
    # Searched and not parsed: parsing a long history would cost more than the host takes to send it.
    start = body.rindex(OPEN) + len(OPEN)
    order = _decode(body[start : body.index(CLOSE, start)])
    done = body.count(b'"tool_calls"', start)
    if done:
        results = body[body.rindex(b'"tool_calls"') :]
        expected = [text.encode() for _, _, text in order.rounds[done - 1]]
        if missing := [text for text in set(expected) if results.count(text) < expected.count(text)]:
            complaint = f"no {missing[0]!r} in {results[:1000]!r}"
            return connection.sendall(HEAD + _event({"content": complaint}) + _ending("stop"))
    if done < len(order.rounds):
        calls = [
            {"index": at, "id": f"{order.tag}-{done}-{at}", "function": {"name": name, "arguments": json.dumps(values)}}
            for at, (name, values, _) in enumerate(order.rounds[done])
        ]
        events = b"".join(_event({"tool_calls": [call]}) for call in calls)
        return connection.sendall(HEAD + events + _ending("tool_calls"))

    echoed = json.loads(body)["messages"][-1]["content"] if order.echo else ""
    first = HEAD + _event({"content": order.heading(body.count(OPEN)) + filler(order.padding) + echoed})
    if not (order.chunks or order.stamps or order.stall):
        return connection.sendall(first + _ending("stop"))
    for data in [first, *_writes(order.chunks)]:
        connection.sendall(data)
    if order.stall:
        connection.recv(1)
        return None
    digits = b"0" * len(str(time.time_ns()))
    blank = _event({"content": f"{digits.decode()} "})
    for _ in range(order.stamps):
        time.sleep(PAUSE_SECONDS)
        connection.sendall(blank.replace(digits, b"%d" % time.time_ns()))
    return connection.sendall(_ending("stop"))


def _serve(connection: socket.socket) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with connection, connection.makefile("rb") as stream, contextlib.suppress(ConnectionError):
        while body := _read_body(stream):
            _reply(body, connection)


def _accept(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=_serve, args=(listener.accept()[0],), daemon=True).start()


if __name__ == "__main__":
    server = socket.create_server(("127.0.0.1", 0))
    print(server.getsockname()[1], flush=True)
    threading.Thread(target=_accept, args=(server,), daemon=True).start()
    sys.stdin.read()
