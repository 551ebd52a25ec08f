"""The real acpremote, as a client of our server and as a server behind our mirror."""

import json
import re
import signal

import pytest

from harness import Editor, allow, tool
from harness.client import Client
from harness.controls import listed
from harness.driver import Driver, eventually
from harness.models import Stall
from harness.paths import HARNESS
from harness.process import AgentProcess

TOKEN = "acpremote-token-0123456789"


@pytest.fixture
def acpremote(machine):
    def start(command, *args, model=None):
        words = [str(tool("acpremote/bin/acpremote")), command, "--token-env", "TOKEN", *map(str, args)]
        env = machine.environment(model, {"TOKEN": TOKEN, "PYTHONDONTWRITEBYTECODE": "1"})
        return AgentProcess(words, env, machine.workspace, machine.scratch("stderr"))

    return start


@pytest.fixture
def their_server(acpremote, remotes):
    """Starts `acpremote serve` or `acpremote expose`, and returns its URL."""

    def start(command, *args, **options):
        process = acpremote(command, "--port", "0", *args, **options)
        process.listen(lambda _: None, lambda: None)
        remotes.cleanup.callback(process.wait)
        remotes.cleanup.callback(process.signal, signal.SIGTERM)

        def banner():
            return re.search(r"(ws://\S+)\n", process.stderr)

        eventually(banner, "acpremote listened")
        return banner()[1]

    return start


def converse(client, model, workspace):
    """An approved write, a cancelled turn and a load, from an editor whose directory the server does not have."""
    elsewhere = "/only/on/the/editors/machine"
    driver = Driver(client, model, cwd=elsewhere)
    session = driver.session
    assert driver.call("write_file", file_path="a.txt", content="é\n").asked
    assert (workspace / "a.txt").read_text() == "é\n"

    stall = Stall()
    model.script(stall)
    turn = session.start("Wait.")
    stall.wait_until_reached()
    session.cancel()
    assert turn.stop_reason == "cancelled"

    assert list(listed(client, cwd=elsewhere)) == [session.id]
    client.wait_for(lambda: session.text == "Done.", "the answer")
    assert [card.status for card in session.cards] == ["completed"]
    client.load_session(session.id, elsewhere)
    client.wait_for(lambda: session.text == "Done.Done.", "the replay")


def test_its_mirror_drives_our_server(acpremote, remotes, model, workspace):
    server = remotes.serve("coder", model=model, token=TOKEN)
    client = Client(acpremote("mirror", server.url), workspace, permission=allow)
    remotes.cleanup.callback(client.kill)
    client.initialize()
    converse(client, model, workspace)


def test_our_mirror_drives_a_command_that_it_exposes(their_server, remotes, machine, model, workspace):
    url = their_server("expose", "--", *machine.command("run", "coder", model=model), model=model)
    mirror = remotes.mirror(url, token=TOKEN, permission=allow)
    converse(mirror, model, workspace)

    # Its limit is 1 MiB.
    session = mirror.new_session()
    assert "1048576" in session.start("x" * (1 << 20)).error.message
    model.script("Still here.")
    assert session.prompt("Hi.").text == "Still here."

    assert "refused the token" in remotes.mirror_failure(url, token="wrong")


def test_our_mirror_drives_a_python_agent_that_it_serves(their_server, remotes, workspace):
    url = their_server("serve", "sdk_agent:agent", "--path", HARNESS / "scripts")
    turn = remotes.mirror(url, token=TOKEN, permission=allow, editor=Editor()).new_session().prompt("Two\nlinés")
    assert json.loads(turn.text) == {"files": False, "cwd": str(workspace), "prompt": "Two\nlinés", "answer": "yes"}
