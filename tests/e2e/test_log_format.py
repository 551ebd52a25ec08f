"""An export can be read with nothing but `docs/log.md`."""

import base64
import hashlib
import json
import re

import pytest

from harness import ROOT
from harness.graphs import graph, node, router, single, subgraph
from harness.models import HttpError


def digest(data):
    return hashlib.sha256(data).hexdigest()


@pytest.mark.usefixtures("each_store")
def test_each_line_holds_the_hash_of_the_one_before_and_large_events_are_blobs(graphs, cli):
    session = graphs.open(single(["write", "text", "x" * 70_000]) | {"channels": {"text": "text"}})
    session.prompt("go")
    exported = cli("sessions", "export", session.id).stdout
    document = json.loads(exported)
    assert (document["format"], document["version"], document["id"]) == ("acpkit-session", 1, session.id)
    lines = [line.removesuffix(",") for line in exported.splitlines() if line.startswith('{"v":1,')]
    hashes = ["0" * 64, *(digest(line.encode()) for line in lines[:-1])]
    assert [(event["seq"], event["prev"]) for event in document["events"]] == list(enumerate(hashes))
    blobs = {name: base64.b64decode(blob) for name, blob in document["blobs"].items()}
    assert all(name == digest(blob) for name, blob in blobs.items())
    last = [json.loads(blobs[event["blob"]]) for event in document["events"] if "blob" in event][-1]
    assert last == {"stepped": {"changes": [["text", {"extend": "x" * 70_000}]]}}


def test_keys_say_where_a_call_was_made_and_state_and_random_numbers_have_none(graphs, model):
    model.script(HttpError(400), "Reply.")
    inner = single(["tool", "own", {}]) | {"tools": {"own": ["say", "x"]}}
    nodes = {"a": node(["prompt"], ["random"], ["now"], ["complete", "x"], attempts=2), "b": subgraph(inner)}
    session = graphs.open(graph(nodes, "^ a+b", routers=[router("b", ["say", "y"])]), model=model)
    session.prompt("go")
    [run] = [line["seq"] for line in graphs.export(session)["events"] if "turn_began" in line["event"]]
    keys = {event["key"] for event in graphs.events(session, "returned") if event["key"][0].isdigit()}
    assert keys == {f"{run}.1.{key}" for key in ["0:t0", "0:0", "0", "0r2:0", "1/0.0:0", "1/0.0:0:0", "1:e0:0"]}


@pytest.mark.parametrize(("old", "new"), [('"version":1', '"version":2'), ('{"v":1,"seq":1,', '{"v":2,"seq":1,')])
def test_a_newer_format_is_refused(graphs, machine, cli, old, new):
    session = graphs.open(single())
    session.prompt("go")
    machine.write({"session.json": cli("sessions", "export", session.id).stdout.replace(old, new)})
    assert "newer" in cli("sessions", "import", "session.json", status=2).stderr


def test_the_page_lists_every_event(graphs, machine, cli):
    session = graphs.open(single())
    session.prompt("go")
    machine.write({"session.json": cli("sessions", "export", session.id).stdout.replace('"opened"', '"unheard_of"')})
    refusal = cli("sessions", "import", "session.json", status=2).stderr
    known = set(re.findall(r"`(\w+)`", refusal.split("expected one of")[1]))
    table = (ROOT / "docs/log.md").read_text().split("## Events")[1].split("\n#")[0]
    assert set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) == known
