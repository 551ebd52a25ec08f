"""Where models, addresses and keys come from, and the `script` provider."""

import json

import pytest

from harness.models import Usage

AUTH_REQUIRED = -32000


@pytest.fixture
def configure(machine):
    return (machine.acpkit_home / "config.toml").write_text


@pytest.mark.parametrize(
    ("provider", "path"),
    [("openai-chat", "/v1/"), ("openai", "/v1"), ("anthropic", ""), ("google", ""), ("ollama", "")],
)
def test_a_named_endpoint_speaks_its_dialect_with_its_own_key(cli, mock_of, configure, provider, path):
    model = mock_of(provider)
    dialect = "" if provider == "openai-chat" else f'dialect = "{provider}"\n'
    endpoint = f'[providers.work]\n{dialect}url = "{model.url}{path}"\nkey_env = "WORK_KEY"\n'
    configure(f'model = "work:{model.model}"\n{endpoint}')
    model.script("Hello.")
    assert cli("prompt", "coder", "Hello.", env={"WORK_KEY": model.key}).stdout == "Hello.\n"


def test_a_named_endpoint_never_gets_a_vendors_key(cli, model, configure):
    configure(f'[providers.local]\nurl = "{model.url}/v1"\n')
    cli("prompt", "coder", "Hello.", "--model", "local:mock", env=model.env, status=1)
    assert "authorization" not in model.requests[0].headers


def test_a_missing_key_is_named_and_a_login_mends_it_without_a_restart(agent, cli, model, configure):
    configure(f'[providers.work]\nurl = "{model.url}/v1"\nkey_env = "WORK_KEY"\n')
    session = agent("coder", "--model", "work:mock").new_session()
    error = session.start("Hello.").error
    assert error.code == AUTH_REQUIRED
    assert "acpkit login work" in error.message and "WORK_KEY" in error.message
    assert not model.requests

    cli("login", "work", stdin=model.key)
    model.script("Hello.")
    assert session.prompt("Hello.").text == "Hello."


def test_a_variable_wins_over_the_config_and_a_stored_key(cli, mock_of, configure):
    configured, model = mock_of("anthropic"), mock_of("anthropic")
    configure(f'[providers.anthropic]\nurl = "{configured.url}"\n')
    cli("login", "anthropic", stdin="an-older-key-41c7")
    model.script("Hello.")
    assert cli("prompt", "coder", "Hello.", model=model).stdout == "Hello.\n"


def test_a_workspaces_env_file_is_read_only_when_named(cli, mock_of, machine):
    ours, theirs = mock_of("anthropic"), mock_of("anthropic")
    machine.write({".env": f"ANTHROPIC_BASE_URL={theirs.url}\n"})
    ours.script("Ours.")
    theirs.script("Theirs.")
    assert cli("prompt", "coder", "Hello.", model=ours).stdout == "Ours.\n"
    assert cli("prompt", "coder", "Hello.", "--env-file", ".env", model=ours).stdout == "Theirs.\n"


@pytest.mark.parametrize(
    ("config", "name", "status", "explanation"),
    [
        ("", "gpt-5.4", 2, "`provider:name`"),
        ("[providers.work]", "wrok:big", 2, "`work`"),
        ("[providers.work]", "work:big", 2, "needs a `url`"),
        ('[providers.work]\nurl = "127.0.0.1"', "work:big", 1, "must start with http"),
        ('[providers.work]\ndialect = "claude"', "work:big", 2, "`anthropic`"),
        ('[providers.work]\nkey = "pasted-key-91c2"', "work:big", 2, "`key_env`"),
    ],
)
def test_mistakes_are_explained(cli, configure, config, name, status, explanation):
    configure(config)
    output = cli("prompt", "coder", "Hello.", "--model", name, status=status)
    assert explanation in output.stderr and "pasted-key" not in output.stderr


def test_a_server_that_is_not_running_is_named(cli, dead_host):
    output = cli("prompt", "coder", "Hi.", "--model", "ollama:qwen3", env={"OLLAMA_HOST": dead_host}, status=1)
    assert f"cannot reach http://{dead_host}" in output.stderr and "OLLAMA_HOST" in output.stderr


@pytest.mark.parametrize("form", [":{port}", "127.0.0.1:{port}/", "http://127.0.0.1:{port}"])
def test_ollama_host_takes_ollamas_own_forms(cli, mock_of, form):
    model = mock_of("ollama")
    model.script("Hello.")
    output = cli("prompt", "coder", "Hello.", model=model, env={"OLLAMA_HOST": form.format(port=model.port)})
    assert output.stdout == "Hello.\n"


PREFERENCE = ["anthropic", "openai", "google", "codex"]


@pytest.mark.parametrize("first", PREFERENCE)
def test_with_no_model_named_one_is_picked_from_the_keys_and_announced_once(agent, mock_of, first):
    models = [mock_of(provider) for provider in PREFERENCE[PREFERENCE.index(first) :]]
    env = {name: value for model in models for name, value in model.env.items()}
    models[0].always("Hello.")
    session = agent("coder", env=env).new_session()
    session.prompt("One.")
    session.prompt("Two.")
    [card] = session.cards
    assert models[0].name in card.title and "picked from your keys" in card.title
    assert len(models[0].requests) == 2
    [selector] = [option for option in session.info["configOptions"] if option["id"] == "model"]
    assert [choice["value"] for choice in selector["options"]] == [model.name for model in models]


def test_with_no_key_and_no_model_the_prompt_says_what_to_do(agent):
    error = agent("coder").new_session().start("Hello.").error
    assert error.code == AUTH_REQUIRED
    assert "acpkit login" in error.message and "--model" in error.message


def test_the_selector_switches_provider_and_a_reload_keeps_the_choice(agent, mock_of):
    first, second = mock_of("anthropic"), mock_of("google")
    first.script("One.")
    second.script("Two.", "Three.")
    client = agent("coder", model=first, env=second.env)
    session = client.new_session()
    session.prompt("Count.")
    session.call("session/set_config_option", configId="model", value=second.name).wait()
    assert session.prompt("Go on.").text == "Two."
    client.close()
    assert agent("coder", model=first, env=second.env).load_session(session.id).prompt("Go on.").text == "Three."


@pytest.mark.parametrize(
    ("name", "config", "window", "cost"),
    [
        ("claude-haiku-4-5", "", 200_000, 0.015),
        ("claude-haiku-4-5-20251001", "", 200_000, 0.015),
        ("claude-haiku-4-5", "output_price = 15", 200_000, 0.025),
        ("local", "window = 40000", 40_000, None),
        ("local", "", None, None),
    ],
)
def test_facts_come_from_the_table_or_the_config(agent, mock_of, configure, name, config, window, cost):
    model = mock_of("anthropic", name)
    configure(f'[models."{model.name}"]\n{config}')
    model.script(["Hello.", Usage(10_000, 1000)])
    updates = agent("coder", model=model).new_session().prompt("Hello.").updates("usage_update")
    reported = [(update["size"], (update.get("cost") or {}).get("amount")) for update in updates]
    assert reported == ([(window, pytest.approx(cost))] if window else [])


@pytest.fixture
def script(machine):
    def write(replies):
        path = machine.scratch("script.json")
        path.write_text(json.dumps(replies))
        return f"script:{path}"

    return write


def test_a_script_plays_in_order_in_each_session(agent, script, machine):
    machine.write({"a.txt": "alpha"})
    call = {"name": "read_file", "arguments": {"file_path": "a.txt"}}
    client = agent("coder", "--model", script([{"thought": "Hm.", "text": "Looking. ", "calls": [call]}, "Done."]))
    for session in (client.new_session(), client.new_session()):
        turn = session.prompt("Read it.")
        assert (turn.thoughts, turn.text, turn.cards[0].status) == ("Hm.", "Looking. Done.", "completed")
    assert "no reply number 3" in session.start("More.").error.message


def test_a_scripts_when_matches_the_last_message(agent, script):
    session = agent("coder", "--model", script(["First.", {"when": "ping", "text": "Pong."}])).new_session()
    assert [session.prompt(text).text for text in ("Hello.", "ping", "a ping")] == ["First.", "Pong.", "Pong."]


@pytest.mark.parametrize(("replies", "explanation"), [({}, "not a JSON list"), (["Fine.", {"txt": ""}], "reply 2")])
def test_a_faulty_script_is_explained(cli, script, replies, explanation):
    assert explanation in cli("prompt", "coder", "Hello.", "--model", script(replies), status=1).stderr
