"""What each release stored, exported and built still opens. `tests/fixtures/README.md` says what is in there."""

import json
import shutil
from types import SimpleNamespace

import pytest

from harness import allow
from harness.controls import entry, listed
from harness.models import ToolCall
from harness.releases import AGENT, FIXTURES, WORKSPACE, in_place

RELEASES = sorted(facts.parent.name for facts in FIXTURES.glob("*/facts.json"))
PROMPTS = ["Note the apples.", "Make them pears."]


@pytest.fixture(params=RELEASES)
def old(request, machine, compile_cache):
    """A release's files, put back where they were made."""
    folder = FIXTURES / request.param
    with in_place(machine, compile_cache) as place:
        shutil.copytree(folder, place, dirs_exist_ok=True)
        facts = json.loads((folder / "facts.json").read_text())
        yield SimpleNamespace(**facts, export=folder / "export.json", notes=place / "workspace/notes.txt")


@pytest.fixture
def client(old, agent, model):
    return agent(AGENT, model=model, permission=allow)


def test_every_session_is_listed(old, client):
    titles = {session_id: session["title"] for session_id, session in listed(client).items()}
    assert titles == {old.worked: PROMPTS[0], old.fork: PROMPTS[0], old.waiting: "Publish the notes."}


def test_a_session_loads_whole_and_goes_on_with_its_memory_and_approval(old, client, model):
    session = client.load_session(old.worked, WORKSPACE)
    replay = session.replay
    assert (replay.user_text, replay.thoughts, replay.text) == ("".join(PROMPTS), "A plan first.", "Noted.Changed.")
    assert replay.plans[-1] == [entry("Write", "completed"), entry("Send")]
    assert {card.status for card in replay.cards} == {"completed"}
    assert [replay.cards[-1].diffs[0][side] for side in ("oldText", "newText")] == ["Zwölf Äpfel\n", "Zwölf Birnen\n"]

    edit = ToolCall("edit_file", {"file_path": "notes.txt", "old_string": "Zwölf", "new_string": "Elf"})
    model.script(edit, ToolCall("count_words", {"path": "/scratch/draft.txt"}), "Done.")
    assert session.prompt("One is gone.").permissions == []
    assert old.notes.read_text() == "Elf Birnen\n"
    request = model.requests[-1]
    assert (request.said("user"), len(request.tool_results)) == ([*PROMPTS, "One is gone."], 8)
    assert request.tool_results[-1] == "2"
    assert "The user likes apples." in request.system and "Keep notes short." in request.system
    assert session.prompt("/turns").text == "3"


def test_a_rewind_restores_a_file_from_its_blob(old, client):
    client.load_session(old.worked, WORKSPACE).prompt("/rewind")
    assert old.notes.read_text() == "Zwölf Äpfel\n"


def test_a_fork_has_its_large_prompt_and_not_its_rewound_turn(old, client, model):
    model.script("Done.")
    client.load_session(old.fork, WORKSPACE).prompt("Go on.")
    assert model.requests[-1].said("user") == [*PROMPTS, "Read this: " + "pear " * 13_200, "Go on."]


def test_an_open_question_takes_its_answer(old, client, model):
    session = client.load_session(old.waiting, WORKSPACE)
    assert "Where should the notes go?" in session.replay.text
    model.script("Published.")
    assert session.prompt("wiki").text == "Published."
    assert model.requests[-1].tool_results == ["Sent to the wiki."]


@pytest.mark.parametrize(("name", "turns"), [("worked", 2), ("fork", 5), ("waiting", 1)])
def test_a_stored_session_verifies_and_replays(old, cli, name, turns):
    session_id = getattr(old, name)
    assert f"Signed turns: {turns}." in cli("audit", "verify", session_id, "--key", old.key).stdout
    assert "No difference" in cli("replay", session_id).stdout


def test_a_stored_session_exports_the_same_events(old, cli):
    then, now = json.loads(old.export.read_text()), json.loads(cli("sessions", "export", old.worked).stdout)
    assert (now["events"], now["blobs"]) == (then["events"], then["blobs"])


def test_an_export_verifies_replays_and_imports(old, cli, model):
    assert "Signed turns: 2." in cli("audit", "verify", "--file", old.export, "--key", old.key).stdout
    assert "No difference. Turns: 2." in cli("replay", old.export, AGENT).stdout
    copy = cli("sessions", "import", old.export).stdout.strip()
    model.script("Done.")
    cli("prompt", AGENT, "Go on.", "--resume", copy, model=model)
    assert model.requests[-1].said("user") == [*PROMPTS, "Go on."]


@pytest.mark.parametrize("release", RELEASES)
def test_a_component_runs_anywhere(release, machine, cli, model):
    machine.write({"a.txt": "one two three"})
    model.script(ToolCall("count_words", {"path": "a.txt"}), lambda request: request.tool_results[0])
    assert cli("prompt", FIXTURES / release / AGENT.name, "Count.", model=model).stdout == "3\n"
