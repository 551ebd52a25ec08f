"""`write_todos`, `ask_user` and `fetch_url`."""

import threading

import pytest

from harness import accept, allow, choose, decline, dismiss, in_order, reject
from harness.driver import eventually
from harness.loopback import Exchange, LoopbackServer
from harness.models import ToolCall


def test_todos_become_the_plan(tool_user):
    driver = tool_user()
    todos = [{"content": "Find it", "status": "in_progress"}, {"content": "Fix it", "priority": "high"}]
    expected = [
        {"content": "Find it", "status": "in_progress", "priority": "medium"},
        {"content": "Fix it", "status": "pending", "priority": "high"},
    ]
    assert driver.call("write_todos", todos=todos).turn.plans == [expected]
    assert driver.client.load_session(driver.session.id).replay.plans[-1] == expected


def test_only_an_empty_list_clears_the_plan(tool_user):
    driver = tool_user()
    driver.call("write_todos", todos=[{"content": "Find it"}])
    for arguments in ({"todos": [{"content": "a", "status": "doing"}]}, {"todos": "a"}, {"todo": []}, {}):
        outcome = driver.call("write_todos", **arguments)
        assert outcome.text.startswith("Error"), arguments
        assert not outcome.turn.plans
    assert driver.call("write_todos", todos=[]).turn.plans == [[]]


def test_a_question_is_a_form_where_the_editor_has_them(tool_user):
    driver = tool_user(elicitation=in_order(accept(answer="Blue"), accept(answer="Green"), decline))
    assert driver.call("ask_user", question="Which colour?").text == "Blue"
    assert driver.call("ask_user", question="Which colour?", choices=["Red", "Green"]).text == "Green"
    assert "declined" in driver.call("ask_user", question="Which colour?").text
    form = driver.session.params("elicitation/create")[1]
    assert form["message"] == "coder asks: Which colour?"
    assert form["requestedSchema"]["properties"]["answer"]["enum"] == ["Red", "Green"]


@pytest.mark.parametrize("options", [{}, {"elicitation": dismiss}], ids=["no-forms", "dismissed"])
def test_otherwise_the_next_prompt_answers_even_after_a_restart(tool_user, agent, model, options):
    driver = tool_user(**options)
    asked = driver.start(ToolCall("ask_user", {"question": "Which colour?", "choices": ["Red", "Green"]})).wait()
    assert "Which colour?" in asked.text and "`Green`" in asked.text
    driver.client.close()
    assert agent("coder", model=model).load_session(driver.session.id).prompt("green").text == "Done."
    assert model.requests[-1].tool_results == ["Green"]


def test_the_user_can_answer_with_something_that_was_not_a_choice(tool_user, model):
    driver = tool_user()
    driver.start(ToolCall("ask_user", {"question": "Which colour?", "choices": ["Red", "Green"]})).wait()
    assert driver.session.prompt("Neither: leave it unpainted.").text == "Done."
    assert "leave it unpainted" in str(model.requests[-1].messages)


PAGES = {
    "/page": (200, "text/html", b"<script>hidden()</script><h1>Title</h1><p>Fish &amp; <a href='/more'>chips</a></p>"),
    "/data": (200, "application/json", b'{"a": "<b>"}'),
    "/latin": (200, "text/plain; charset=ISO-8859-1", b"caf\xe9"),
    "/image": (200, "image/png", b"\x89PNG\0\0"),
    "/long": (200, "text/plain", b"a line\n" * 20_000),
    "/huge": (200, "text/plain", b"x" * (17 << 20)),
    "/gone": (404, "text/plain", b"No such page."),
}


class PageServer(LoopbackServer):
    """Serves `PAGES`. `/to/URL` redirects, `/loop` does so for ever, and `/stall` waits for the client to leave."""

    def __init__(self):
        super().__init__(PageHandler)
        self.visits = []
        self.abandoned = threading.Event()


class PageHandler(Exchange):
    def do_GET(self):
        self.server.visits.append(self.path)
        if self.path == "/stall":
            self.rfile.read(1)
            self.server.abandoned.set()
            return
        status, kind, body = PAGES.get(self.path, (302, "text/plain", b""))
        onward = {"Location": self.path.removeprefix("/to/")} if status == 302 else {}
        self.answer(status, body, {"Content-Type": kind} | onward)


@pytest.fixture
def servers(machine):
    """Two that the user has listed in `private_hosts`, and one that they have not."""
    servers = PageServer(), PageServer(), PageServer()
    (machine.acpkit_home / "config.toml").write_text(f"private_hosts = {[server.host for server in servers[:2]]}")
    yield servers
    for server in servers:
        server.close()


def test_a_page_comes_back_as_text(tool_user, servers):
    driver, url = tool_user("--approve", "all"), servers[0].url
    page = driver.call("fetch_url", url=f"{url}/page")
    assert page.text.startswith(f"HTTP 200 from {url}/page")
    assert "Title" in page.text and "Fish & " in page.text and "/more" in page.text
    assert "hidden()" not in page.text and "<p>" not in page.text
    assert {card.kind for card in page.turn.cards} == {"fetch"}
    for path, expected, status in [
        ("/data", '{"a": "<b>"}', "completed"),
        ("/latin", "café", "completed"),
        ("/image", "6 bytes of image/png", "completed"),
        ("/long", "/scratch/results/", "completed"),
        ("/huge", "over 16 MiB", "failed"),
        ("/gone", "HTTP 404", "failed"),
        ("/loop", "more than 10 redirects", "failed"),
    ]:
        outcome = driver.call("fetch_url", url=url + path)
        assert expected in outcome.text
        assert outcome.turn.cards[0].status == status


def test_a_fetch_asks_and_always_covers_one_host(tool_user, servers):
    first, second, _ = servers
    driver = tool_user(permission=in_order(reject, choose("allow_always"), reject, allow))
    refused = driver.call("fetch_url", url=f"{first.url}/page?q=1")
    assert f"GET {first.url}/page?q=1" in refused.turn.permissions[0].text
    assert refused.text.startswith("Denied")
    assert not first.visits
    assert driver.call("fetch_url", url=f"{first.url}/page").asked
    assert not driver.call("fetch_url", url=f"{first.url}/data").asked

    onward = f"{first.url}/to/{second.url}/page"
    assert driver.call("fetch_url", url=onward).text.startswith("Denied")
    assert not second.visits
    assert driver.call("fetch_url", url=onward).text.startswith(f"HTTP 200 from {second.url}/page")


def test_a_private_host_that_the_user_did_not_list_is_refused(tool_user, servers, machine, workspace):
    listed, _, unlisted = servers
    machine.write({"file": "PRIVATE"})
    driver = tool_user("--approve", "all")
    for url in (unlisted.url, f"http://localhost:{unlisted.port}", f"{listed.url}/to/{unlisted.url}"):
        assert "private_hosts" in driver.call("fetch_url", url=f"{url}/page").text
    assert not unlisted.visits
    assert "only http and https" in driver.call("fetch_url", url=f"file://{workspace}/file").text
    assert "cannot use the URL" in driver.call("fetch_url", url="not a url").text


def test_cancel_ends_a_fetch(tool_user, servers):
    driver, server = tool_user("--approve", "all"), servers[0]
    turn = driver.start(ToolCall("fetch_url", {"url": f"{server.url}/stall"}))
    eventually(lambda: server.visits, "the request arrived")
    driver.session.cancel()
    assert turn.stop_reason == "cancelled"
    eventually(server.abandoned.is_set, "the connection closed")
    assert {card.status for card in turn.cards} == {"failed"}
