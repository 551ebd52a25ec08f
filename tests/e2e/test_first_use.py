"""What someone meets on their first day with a downloaded agent, or with the Python SDK."""

import contextlib
import json
import sys

import pytest

from harness import ROOT
from harness.paths import BINARY
from harness.registry import Registry


@pytest.fixture
def python(machine):
    """`python(CODE)` runs natively with the SDK, as an author's test does."""
    env = machine.environment(env={"PYTHONPATH": str(ROOT / "guest-sdk/python"), "ACPKIT_BIN": str(BINARY)})
    return lambda code, **options: machine.run([sys.executable, "-B", "-c", code], env, **options)


def test_a_failed_turn_repeats_its_cause_as_details(agent):
    error = agent("coder").new_session().start("Hello.").error
    assert "acpkit login" in error.message
    assert error.data == {"details": error.message}


def test_a_pull_names_what_the_new_version_also_requests(cli, component, tmp_path_factory):
    with contextlib.closing(Registry(tmp_path_factory.mktemp("registry"))) as registry:

        def update(example):
            cli("push", component(f"examples/{example}"), f"{registry.host}/agent:1")
            return cli("pull", f"{registry.host}/agent:1").stderr

        assert update("weather") == ""
        assert f"also requests `read`; see `acpkit inspect oci://{registry.host}/agent:1`" in update("reviewer")
        assert update("weather") == ""


def test_a_reference_without_its_scheme_is_told_the_form(cli):
    assert "oci://REGISTRY/NAME:TAG" in cli("inspect", "registry.invalid/team/agent:1", status=2).stderr


def test_inspect_tells_fetching_a_page_from_having_the_user_open_one(cli):
    can, cannot = cli("inspect", "coder").stdout.split("It cannot:")
    assert "fetch any public web page" in can
    assert "have you open a web page" in cannot


def test_a_new_python_project_ignores_an_env_file(cli, workspace):
    cli("new", "editor", "--lang", "python")
    assert ".env" in (workspace / "editor/.gitignore").read_text().split()


def test_an_authors_test_gives_settings_as_they_are(python, component):
    value = 'it\'s "blue" # ${HOME} C:\\new\nnext é'
    call = f"run({str(component('tests/guests/settings'))!r}, 'TEAM', settings={{'TEAM': {value!r}}})"
    output = python(f"import json\nfrom acpkit_guest.testing import run\nprint(json.dumps({call}.text))")
    assert json.loads(output.stdout) == value


def test_an_authors_test_passes_on_what_the_host_logged(python):
    output = python("from acpkit_guest.testing import call, run\nrun('coder', 'Go.', [call('ls', path='gone'), 'No.'])")
    assert "does not exist" in output.stderr


@pytest.mark.parametrize("holder", ["Agent(create_agent()", "Toolkit([]"])
@pytest.mark.parametrize(
    ("wrong", "right", "said"),
    [
        ("hosts='a.example'", "hosts=['a.example']", "`hosts` takes a list: write ['a.example']"),
        ("hosts=['https://a.example']", "hosts=['a.example:8443']", "is not a host: write `name` or `name:port`"),
        ("requests='read'", "requests=['read']", "`requests` takes a list"),
        ("settings=['TEAM']", "settings=[Setting('TEAM', 'A team')]", "`settings` takes a list such as [Setting("),
        ("secrets=Setting('KEY', 'A key')", "secrets=[Setting('KEY', 'A key')]", "`secrets` takes a list such as"),
    ],
)
def test_a_misshapen_request_is_refused_where_it_is_written(python, holder, wrong, right, said):
    code = f"from acpkit_guest import *\n{holder}, {right})\n{holder}, {wrong})"
    stderr = python(code, status=1).stderr
    assert '"<string>", line 3' in stderr
    assert said in stderr
