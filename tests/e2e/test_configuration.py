"""`config.toml`, `--env-file`, acpkit's folders and `acpkit setup`."""

import json
import stat

import pytest

from harness import ROOT
from harness.client import Client
from harness.process import AgentProcess


def test_the_config_gives_the_model_and_the_level_and_flags_win(cli, machine, model, workspace):
    (machine.acpkit_home / "config.toml").write_text('\ufeffmodel = "openai-chat:configured"\r\napprove = "edits"\r\n')
    model.always("Hello.")
    cli("prompt", "coder", "Hello", env=model.env)
    cli("prompt", "coder", "Hello", model=model)
    assert [request.body["model"] for request in model.requests] == ["configured", "mock"]
    assert "not saved" in cli("prompt", "survey", "x", "--approve", "ask").stdout
    assert "Saved" in cli("prompt", "survey", "x").stdout


@pytest.mark.parametrize("line", ['aprove = "all"', 'approve = "most"', "limits = { steps = -1 }", "key = sk-hush"])
def test_a_mistake_in_the_config_is_placed_but_not_quoted(cli, machine, line):
    (machine.acpkit_home / "config.toml").write_text(f"# Mine\n{line}\n")
    complaint = cli("run", "survey", status=2).stderr
    assert all(part in complaint for part in ("config.toml", "line 2"))
    assert "hush" not in complaint


def test_the_manuals_example_config_is_accepted(cli, machine):
    example = (ROOT / "docs/configuration.md").read_text().split("```toml\n")[1].split("```")[0]
    (machine.acpkit_home / "config.toml").write_text(example)
    assert cli("prompt", "survey", "x").stdout.endswith("Saved as `survey-report.md`.\n")


def test_an_env_file_counts_only_when_named_and_then_wins(cli, machine, model):
    machine.write({".env": f'# Mine\r\nexport OPENAI_API_KEY="{model.key}"\r\n'})
    model.script("Hello.")
    options = {"model": model, "env": {"OPENAI_API_KEY": "another-key"}}
    assert "OPENAI_API_KEY" in cli("prompt", "coder", "Hello", status=1, **options).stderr
    assert cli("prompt", "coder", "Hello", "--env-file", ".env", **options).stdout == "Hello.\n"


def test_the_file_tools_refuse_the_env_file(tool_user, machine, workspace):
    machine.write({"named": "A=1", "other": "A=1"})
    use = tool_user("--approve", "all", "--env-file", workspace / "named")
    assert [use.call("read_file", file_path=name).ok for name in ("named", "other")] == [False, True]


def test_a_mistake_in_an_env_file_is_placed_but_not_quoted(cli, machine):
    machine.write({"keys": "A=1\nB=hush hush\n"})
    complaint = cli("run", "survey", "--env-file", "keys", status=2).stderr
    assert ("line 2" in complaint, "hush" in complaint) == (True, False)


def test_without_acpkit_home_files_go_in_the_usual_folders_for_their_owner_only(cli, machine):
    (machine.home / ".config/acpkit").mkdir(parents=True)
    (machine.home / ".config/acpkit/config.toml").write_text('approve = "edits"')
    assert "Saved" in cli("prompt", "survey", "x", env={"ACPKIT_HOME": None}).stdout
    modes = {".local/share/acpkit": 0o700, ".local/share/acpkit/sessions.db": 0o600, ".cache/acpkit": 0o700}
    assert {path: stat.S_IMODE((machine.home / path).stat().st_mode) for path in modes} == modes


@pytest.mark.parametrize("editor", ["zed", "jetbrains"])
def test_the_settings_that_setup_prints_start_the_agent_from_any_folder(cli, machine, editor):
    machine.write({"replies.json": '["Hello."]'})
    settings = json.loads(cli("setup", editor, "--model", "script:replies.json").stdout)
    server = settings["agent_servers"]["acpkit coder"]
    assert server.get("type") == ("custom" if editor == "zed" else None)
    process = AgentProcess([server["command"], *server["args"]], server["env"], machine.home, machine.scratch("stderr"))
    client = Client(process, machine.workspace)
    client.initialize()
    assert client.new_session().prompt("Hello").text == "Hello."
    client.finish()


def test_setup_refuses_a_target_that_would_not_load(cli):
    assert cli("setup", "zed", "absent.wasm", status=2).stdout == ""
