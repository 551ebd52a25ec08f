"""`acpkit login`, ACP authentication, `acpkit setup`, and the settings that an agent declares."""

import json
import stat

import pytest

from harness.controls import AUTH_REQUIRED, INVALID_PARAMS, values

# Unlike a built-in provider at another address, this one is known to need a key.
PROVIDER = '[providers.mock]\nurl = "{url}/v1"\nkey_env = "MOCK_KEY"\n'


@pytest.fixture(scope="session")
def settings(component):
    return component("tests/guests/settings")


@pytest.fixture
def keyless(agent, model, configure):
    """`keyless(*flags)` is a client of `coder` whose provider has no key yet."""
    configure(PROVIDER.format(url=model.url))
    model.always("Done.")
    return lambda *flags, **options: agent("coder", "--model", "mock:m", *flags, **options)


def authenticate(client):
    return client.call("authenticate", {"methodId": client.info["authMethods"][0]["id"]})


def test_login_takes_effect_in_a_running_agent_and_so_does_removal(keyless, cli, model, machine):
    client = keyless()
    session = client.new_session()
    for error in (session.start("x").error, authenticate(client).error):
        assert (error.code, "acpkit login mock" in error.message) == (AUTH_REQUIRED, True)
    assert model.requests == []

    output = cli("login", "mock", stdin=f"\ufeff{model.key} \r\n")
    assert model.key not in output.stdout + output.stderr
    [file] = machine.acpkit_home.rglob("credentials.json")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert authenticate(client).result == {}
    assert session.prompt("x").text == "Done."

    cli("login", "mock", "--remove")
    assert session.start("x").error.code == AUTH_REQUIRED


@pytest.mark.parametrize(("spoilt", "is_refused"), [("ANTHROPIC_BASE_URL", True), ("OPENAI_BASE_URL", False)])
def test_with_two_keys_authenticate_checks_the_default_provider(agent, dead_host, spoilt, is_refused):
    keys = dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY"], "a-key-0123456789")
    addresses = dict.fromkeys(["ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"], f"http://{dead_host}")
    call = authenticate(agent("coder", env=keys | addresses | {spoilt: "no-scheme"}))
    assert spoilt in call.error.message if is_refused else call.result == {}


def test_a_refused_key_asks_for_authentication_and_can_be_replaced(keyless, cli, model):
    cli("login", "mock", stdin="wrong-key-0123456789\n")
    session = keyless().new_session()
    error = session.start("x").error
    assert (error.code, "acpkit login mock" in error.message) == (AUTH_REQUIRED, True)
    cli("login", "mock", stdin=model.key)
    assert session.prompt("x").text == "Done."


def test_the_first_login_gives_an_open_session_its_model(agent, cli, model, configure):
    configure(f'[providers.openai]\ndialect = "openai-chat"\nurl = "{model.url}/v1"\n')
    model.always("Done.")
    session = agent("coder").new_session()
    assert "model" not in values(session.info)
    error = session.start("x").error
    assert (error.code, "acpkit login" in error.message) == (AUTH_REQUIRED, True)

    cli("login", "openai", stdin=model.key)
    turn = session.prompt("x")
    assert turn.text == "Done."
    assert [values(it)["model"] for it in turn.updates("config_option_update")] == [
        f"openai:{model.requests[0].body['model']}"
    ]


def test_a_key_comes_from_the_env_file_and_never_from_the_workspace(keyless, model, machine, workspace):
    machine.write({".env": f"MOCK_KEY={model.key}\n"})
    assert keyless(cwd=workspace).new_session().start("x").error.code == AUTH_REQUIRED
    assert keyless("--env-file", workspace / ".env").new_session().prompt("x").text == "Done."


def test_every_client_is_offered_a_method_that_needs_no_terminal(keyless):
    client = keyless()
    assert [method.get("type", "agent") for method in client.info["authMethods"]] == ["agent"]
    assert client.call("authenticate", {"methodId": "absent"}).error.code == INVALID_PARAMS


def test_an_agent_that_uses_no_model_needs_no_key(agent):
    assert authenticate(agent("survey")).result == {}


def test_a_client_with_terminal_auth_is_given_a_command_that_logs_in(keyless, cli, machine):
    _, method = keyless(capabilities={"auth": {"terminal": True}}).info["authMethods"]
    assert method["type"] == "terminal"
    # With no terminal, login can only say what it would have asked for.
    assert "name a provider" in cli("run", "coder", *method["args"], status=2).stderr

    _, method = keyless(capabilities={"_meta": {"terminal-auth": True}}).info["authMethods"]
    older = method["_meta"]["terminal-auth"]
    assert "name a provider" in machine.run([older["command"], *older["args"]], machine.env, status=2).stderr


@pytest.mark.parametrize(
    ("args", "stdin", "complaint"),
    [
        (["openai"], " \n", "no value"),
        (["opneai"], "key\n", "not a provider"),
        (["openai", "--host", "a.invalid"], "key\n", "leave out --host"),
        (["TOKEN", "--host", "https://a.invalid/"], "key\n", "not a host"),
        (["codex"], "key\n", "codex login"),
        (["openai", "--remove"], "", "nothing is stored"),
    ],
)
def test_a_wrong_login_stores_nothing(cli, machine, args, stdin, complaint):
    assert complaint in cli("login", *args, stdin=stdin, status=2).stderr
    assert not any('key"' in file.read_text() for file in machine.acpkit_home.rglob("credentials.json"))


@pytest.mark.parametrize(("editor", "extra"), [("zed", {"type": "custom"}), ("jetbrains", {})])
def test_setup_prints_settings_that_start_the_agent_from_any_folder(cli, agent, controls, machine, editor, extra):
    machine.write({"my agent.wasm": controls.read_bytes()})
    output = cli("setup", editor, "my agent.wasm:studio", "--approve", "edits", "--store", "store.db")
    [server] = json.loads(output.stdout)["agent_servers"].values()
    command, (run, *args) = server.pop("command"), server.pop("args")
    assert [command, run] == machine.command("run")
    assert server == {"env": {"ACPKIT_HOME": str(machine.acpkit_home)}} | extra
    assert values(agent(*args).new_session().info).items() >= {"approvals": "edits", "style": "plain"}.items()
    assert (machine.workspace / "store.db").exists()


def test_setup_defaults_to_coder_and_refuses_a_target_that_does_not_load(cli):
    [server] = json.loads(cli("setup", "zed").stdout)["agent_servers"].values()
    assert server["args"] == ["run", "coder"]
    refused = cli("setup", "zed", "absent.wasm", status=2)
    assert (refused.stdout, "absent.wasm" in refused.stderr) == ("", True)


def test_a_missing_setting_is_named_in_the_editor(agent, settings):
    # The process's own variables are not settings.
    session = agent(settings, env={"TEAM": "inherited"}).new_session()
    message = session.start("TEAM").error.message
    assert all(text in message for text in ("`TEAM`", "whose tickets", f'[settings."{settings}"]', "--env-file"))
    assert "Approval level" in session.prompt("/approvals").text


def test_settings_come_from_the_config_and_the_env_file_wins(agent, settings, configure, machine):
    configure(f'[settings."{settings}"]\nTEAM = "configured"\nLIMIT = 5\n')
    session = agent(settings).new_session()
    assert [session.prompt(name).text for name in ("TEAM", "LIMIT")] == ["configured", "5"]

    file = machine.scratch("env")
    file.write_bytes('\ufeffTEAM="from the file"\r\n'.encode())
    session = agent(settings, "--env-file", file).new_session()
    assert [session.prompt(name).text for name in ("TEAM", "LIMIT")] == ["from the file", "5"]


def test_a_guest_gets_only_the_settings_that_it_declares_and_no_key(agent, settings, machine):
    file = machine.scratch("env")
    file.write_text("TEAM=core\nOTHER=private\nOPENAI_API_KEY=sk-0123456789abcdef\n")
    session = agent(settings, "--env-file", file).new_session()
    assert [session.prompt(name).text for name in ("LIMIT", "OPENAI_API_KEY")] == ["unset", "unset"]
    assert session.prompt("OTHER").text == "the manifest declares no setting `OTHER`"


def test_a_misspelt_setting_in_the_config_is_named_at_start(cli, settings, configure):
    configure(f'[settings."{settings}"]\nTAEM = "core"\n')
    stderr = cli("run", settings, status=2).stderr
    assert all(text in stderr for text in ("config.toml", "`TAEM`", "`TEAM`"))
