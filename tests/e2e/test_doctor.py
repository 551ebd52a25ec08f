"""`acpkit doctor`, `acpkit completions` and `--help`."""

import re

import pytest

from harness import rust_env


def findings(output):
    return {line[6:].split(":")[0]: line for line in output.stdout.splitlines()}


def test_a_bare_machine_gets_a_fix_for_each_thing_that_it_lacks(cli):
    found = findings(cli("doctor", env={"PATH": "/nowhere"}))
    assert all(found[name].startswith("ok") for name in ("configuration", "store", "sandbox", "cache"))
    fixes = {"keys": "acpkit login", "Rust agents": "Rust", "Python agents": "3.11", "TypeScript agents": "Node.js"}
    for name, fix in fixes.items():
        assert found[name].startswith("warn")
        assert fix in found[name].partition(":")[2]


def test_toolchains_and_keys_that_are_there_are_found(cli):
    key = "sk-a-key-that-must-not-be-shown"
    output = cli("doctor", env=rust_env() | {"ANTHROPIC_API_KEY": key})
    found = findings(output)
    assert all(found[name].startswith("ok") for name in ("keys", "Rust agents", "Python agents", "TypeScript agents"))
    assert key not in output.stdout + output.stderr


def test_a_key_that_chooses_no_model_is_not_called_missing(cli, machine):
    cli("login", "ollama", stdin="ollama-key-0123456789")
    assert "`model` in config.toml" in findings(cli("doctor", env={"PATH": "/nowhere"}))["keys"]
    (machine.acpkit_home / "config.toml").write_text('model = "ollama:small"\n')
    assert findings(cli("doctor", env={"PATH": "/nowhere"}))["keys"].startswith("ok")


def test_a_broken_configuration_or_store_fails(cli, machine):
    store = machine.scratch("store")
    store.write_text("not a database, but long enough to have a header")
    assert findings(cli("doctor", "--store", store, status=1))["store"].startswith("FAIL")
    (machine.acpkit_home / "config.toml").write_text("model = \n")
    assert "config.toml" in findings(cli("doctor", status=1))["configuration"]


@pytest.mark.parametrize("shell", ["zsh", "fish", "powershell"])
def test_completions_name_the_commands_and_flags(cli, shell):
    script = cli("completions", shell).stdout
    assert all(word in script for word in ("sessions", "approve"))


def test_bash_completes_a_command(cli, machine):
    script = cli("completions", "bash").stdout + 'COMP_WORDS=(acpkit do); COMP_CWORD=1; _acpkit acpkit "do" acpkit\n'
    output = machine.run(["bash"], machine.environment(), stdin=script + 'echo "${COMPREPLY[@]}"')
    assert output.stdout == "doctor\n"


def test_each_commands_help_begins_with_its_own_summary(cli):
    summaries = dict(re.findall(r"^  ([a-z]+) +(.+)$", cli("--help").stdout, re.MULTILINE))
    assert {"run", "serve", "sessions"} < summaries.keys()
    for command in summaries.keys() - {"help"}:
        assert cli(command, "--help").stdout.startswith(summaries[command])
