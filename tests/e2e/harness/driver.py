"""Makes an agent call tools, in turns that a test may interrupt, and watches what goes on outside the protocol."""

import fcntl
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .client import Client
from .connection import WAIT_SECONDS, Call
from .models import OpenAiChat, ToolCall
from .transcript import PERMISSION, Card

T = TypeVar("T")


@dataclass
class Outcome:
    turn: Call
    # What the model was told, call by call.
    results: list[str]
    cards: list[Card]

    @property
    def text(self) -> str:
        (result,) = self.results
        return result

    @property
    def card(self) -> Card:
        return self.cards[-1]

    @property
    def ok(self) -> bool:
        return self.card.status == "completed"

    @property
    def asked(self) -> bool:
        return bool(self.turn.permissions)

    @property
    def options(self) -> dict[str, str]:
        """The labels in the last permission request, by id."""
        return {option["optionId"]: option["name"] for option in self.turn.params(PERMISSION)[-1]["options"]}


class Driver:
    """A new session, in which each turn is one batch of calls and then a closing word."""

    def __init__(self, client: Client, model: OpenAiChat, **session_params: Any) -> None:
        self.client = client
        self.model = model
        self.session = client.new_session(**session_params)

    def start(self, *calls: ToolCall) -> Call:
        self.model.unused.clear()
        self.model.script(*([list(calls)] if calls else []), "Done.")
        return self.session.start("Go on.")

    def batch(self, *calls: ToolCall) -> Outcome:
        turn = self.start(*calls)
        assert turn.stop_reason == "end_turn"
        assert all(card.status in ("completed", "failed") for card in turn.cards), turn.cards
        return Outcome(turn, self.model.requests[-1].tool_results[-len(calls) :] if calls else [], turn.cards)

    def each(self, *calls: ToolCall) -> list[Outcome]:
        """One batch, taken apart by call."""
        whole = self.batch(*calls)
        # Parallel calls show their cards in any order.
        cards = whole.cards if len(calls) == 1 else [_card_of(call, whole.cards) for call in calls]
        return [Outcome(whole.turn, [result], [card]) for result, card in zip(whole.results, cards, strict=True)]

    def call(self, tool: str, /, **arguments: Any) -> Outcome:
        return self.batch(ToolCall(tool, arguments))

    def run(self, command: str, **arguments: Any) -> Outcome:
        return self.call("execute", command=command, **arguments)

    def request(self) -> Any:
        """The request to the model in a turn with no calls."""
        self.batch()
        return self.model.requests[-1]


def _card_of(call: ToolCall, cards: list[Card]) -> Card:
    return next(card for card in cards if (card["name"], card["rawInput"]) == (call.name, call.arguments))


def eventually(condition: Callable[[], T | None], what: str, seconds: float = WAIT_SECONDS) -> T:
    """Waits for something that no message announces."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{seconds} s passed before {what}"
        time.sleep(0.03)
    return found


def is_locked(path: Path) -> bool:
    """A lock shows that its holder lives, even where a namespace hides its process id."""
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
