"""`push`, `pull` and `oci://` targets, against real registries and beside ORAS."""

import contextlib
import json
import os
import re
from datetime import datetime

import pytest

from harness import tool
from harness.disk import Disk
from harness.models import ToolCall
from harness.offline import run_offline
from harness.registry import MANIFEST, PASSWORD, USER, WASM_CONFIG, Registry, basic, digest
from harness.terminal import Terminal

CORE_MODULE = b"\0asm\1\0\0\0"


@pytest.fixture(scope="module")
def lasting(tmp_path_factory):
    """`lasting(login)` is a registry that this file's tests share."""
    with contextlib.ExitStack() as cleanup:
        started = {}

        def get(login=None):
            if login not in started:
                started[login] = Registry(tmp_path_factory.mktemp("registry"), login=login)
                cleanup.callback(started[login].close)
            return started[login]

        yield get


@pytest.fixture
def registry(lasting):
    return lasting()


@pytest.fixture
def own_registry(tmp_path_factory):
    """One that a test may stop or damage."""
    with contextlib.closing(Registry(tmp_path_factory.mktemp("registry"))) as registry:
        yield registry


@pytest.fixture
def name(request):
    """A repository of this test's own."""
    return f"team/{digest(request.node.name.encode())[-8:]}"


@pytest.fixture
def repository(registry, name):
    return f"oci://{registry.host}/{name}"


@pytest.fixture(autouse=True)
def pulled(machine, compile_cache, calculator):
    """Where this machine keeps what it has pulled. It shares only the compiled components with other tests."""
    cache = machine.use_empty_cache()
    cache.mkdir(mode=0o700)
    (cache / "components").symlink_to(compile_cache / "components")
    return cache / "oci"


@pytest.fixture(scope="module")
def calculator(component):
    return component("examples/calculator")


@pytest.fixture(scope="module")
def editions(calculator, tmp_path_factory):
    """Two builds of a toolkit, which differ in a tool's description."""
    second = tmp_path_factory.mktemp("editions") / "second.wasm"
    second.write_bytes(calculator.read_bytes().replace(b"Adds up some numbers.", b"Adds up many numbers."))
    return calculator, second


@pytest.fixture
def push(cli):
    return lambda file, reference, **options: cli("push", file, reference, **options).stdout.strip()


@pytest.fixture
def runs(cli):
    """Whether a target is this file."""
    return lambda target, file: digest(file.read_bytes())[7:] in cli("inspect", target, "--json").stdout


@pytest.fixture
def oras(machine):
    def run(*args, **options):
        return machine.run([str(tool("bin/oras")), *args, "--plain-http"], machine.environment(), **options).stdout

    return run


@pytest.fixture
def docker(machine):
    """Writes Docker's config.json."""

    def configure(config):
        (machine.home / ".docker").mkdir(exist_ok=True)
        (machine.home / ".docker/config.json").write_text(json.dumps(config))

    return configure


@pytest.fixture
def helper(machine):
    """Installs `docker-credential-vault`, a shell script that has the registry's name in `$host`."""

    def install(script):
        program = machine.home / "docker-credential-vault"
        program.write_text(f'#!/bin/sh\n[ "$1" = get ] || exit 9\nhost=$(cat)\n{script}\n')
        program.chmod(0o755)
        machine.env["PATH"] += f":{machine.home}"

    return install


def publish(registry, name, content, *, config=WASM_CONFIG, kind="application/wasm", **claims):
    """Stores a layer unchecked under the tag `1`, as another tool might. `claims` replace what its descriptor says."""
    layers = [registry.put_blob(name, kind, content) | claims]
    return registry.put_manifest(name, "1", config=registry.put_blob(name, config, b"{}"), layers=layers)


def test_a_pushed_component_is_pulled_byte_for_byte(cli, calculator, repository, workspace):
    pushed = cli("push", calculator, f"{repository}:1")
    assert re.fullmatch(rf"{repository}@sha256:[0-9a-f]{{64}}\n", pushed.stdout)
    fetched = cli("pull", f"{repository.removeprefix('oci://')}:1", "-o", "copy.wasm")
    assert fetched.stdout == pushed.stdout
    assert (workspace / "copy.wasm").read_bytes() == calculator.read_bytes()
    assert (pushed.stderr, fetched.stderr) == ("", "")


def test_a_pull_to_a_full_disk_leaves_the_last_copy_as_it_was(push, cli, calculator, repository, machine):
    pinned = push(calculator, f"{repository}:1")
    with Disk(machine, machine.workspace) as disk:
        copy = disk.path / "copy.wasm"
        copy.write_text("old")
        usual_mode = copy.stat().st_mode
        with disk.full(spare_kib=8):
            assert "No space left" in cli("pull", pinned, "-o", "copy.wasm", status=1).stderr
        assert (os.listdir(disk.path), copy.read_bytes()[:8]) == (["copy.wasm"], b"old")
        cli("pull", pinned, "-o", "copy.wasm")
        assert (copy.read_bytes(), copy.stat().st_mode) == (calculator.read_bytes(), usual_mode)


def test_oras_finds_the_wasm_layout(push, oras, calculator, repository, workspace):
    pinned, content = push(calculator, f"{repository}:1").removeprefix("oci://"), calculator.read_bytes()
    manifest = json.loads(oras("manifest", "fetch", pinned))
    assert (manifest["schemaVersion"], manifest["mediaType"]) == (2, MANIFEST)
    assert manifest["config"]["mediaType"] == WASM_CONFIG
    assert manifest["annotations"]["org.opencontainers.image.title"] == "calculator"
    [layer] = manifest["layers"]
    assert (layer["mediaType"], layer["digest"], layer["size"]) == ("application/wasm", digest(content), len(content))

    config = json.loads(oras("manifest", "fetch-config", pinned))
    assert (config["architecture"], config["os"], config["layerDigests"]) == ("wasm", "wasip2", [layer["digest"]])
    assert datetime.fromisoformat(config["created"]).tzinfo
    assert {"acpkit:agent/manifest", "acpkit:agent/tools"} <= {
        it.split("@")[0] for it in config["component"]["exports"]
    }
    assert config["component"]["imports"]
    assert all(it.startswith(("acpkit:agent/", "wasi:")) for it in config["component"]["imports"])

    oras("pull", pinned)
    assert [file.read_bytes() for file in workspace.glob("*.wasm")] == [content]


def test_what_oras_pushes_runs(oras, runs, machine, calculator, repository):
    machine.write({"kit.wasm": calculator.read_bytes(), "config.json": '{"architecture": "wasm", "os": "wasip2"}'})
    bare = repository.removeprefix("oci://")
    oras("push", "--config", f"config.json:{WASM_CONFIG}", f"{bare}:1", "kit.wasm:application/wasm")
    assert runs(f"{repository}:1", calculator)


def test_an_agent_and_a_toolkit_run_from_a_registry(push, agent, component, calculator, repository, model):
    push(component("examples/weather"), repository)
    push(calculator, f"{repository}-kit:2.0")
    model.script([ToolCall("weather", {"city": "Oslo"}), ToolCall("sum", {"numbers": [1, 2]})], "Done.")
    assert agent(repository, "--tool", f"{repository}-kit:2.0", model=model).new_session().prompt("go").text == "Done."
    assert model.requests[-1].tool_results == ["It is sunny in Oslo.", "3"]


def test_an_agents_name_follows_a_tag_or_a_digest(push, cli, component, repository):
    pin = push(component("examples/weather"), f"{repository}:1").partition("@")[2]
    for version in (":1", f"@{pin}", f":1@{pin}"):
        cli("run", f"{repository}{version}:weather")
        assert "`weather`" in cli("run", f"{repository}{version}:nobody", status=2).stderr


def test_only_a_pull_moves_a_tag_and_nothing_moves_a_digest(push, runs, cli, editions, repository):
    (first, second), tag = editions, f"{repository}:stable"
    pinned = push(first, tag)
    assert runs(tag, first)
    newer = push(second, tag)
    assert runs(tag, first)
    assert cli("pull", tag).stdout.strip() == newer != pinned
    assert runs(tag, second)
    assert runs(pinned, first)
    assert cli("pull", pinned.replace("@", ":stable@")).stdout.strip() == pinned
    assert runs(tag, second)


def test_a_pull_that_cannot_run_leaves_the_tag_as_it_was(push, runs, cli, calculator, registry, name, repository):
    push(calculator, f"{repository}:1")
    cli("pull", f"{repository}:1")
    publish(registry, name, CORE_MODULE)
    cli("pull", f"{repository}:1", status=2)
    assert runs(f"{repository}:1", calculator)


def test_sessions_and_settings_follow_the_repository(push, cli, agent, machine, component, repository):
    first, second, tag = component("tests/guests/settings"), machine.scratch("second.wasm"), f"{repository}:stable"
    second.write_bytes(first.read_bytes().replace(b"How many to read", b"How much to read"))
    (machine.acpkit_home / "config.toml").write_text(f'[settings."{repository}"]\nTEAM = "blue"\n')
    pinned = push(first, tag)
    session = agent(tag).new_session()
    assert session.prompt("TEAM").text == "blue"
    assert "give the version" in cli("replay", session.id, status=2).stderr
    assert "No difference" in cli("replay", session.id, pinned).stdout

    upgraded = agent(push(second, tag)).load_session(session.id)
    assert "blue" in upgraded.replay.text
    assert upgraded.prompt("TEAM").text == "blue"
    push(first, f"{repository}-other")
    assert agent(f"{repository}-other").request("session/list", {})["sessions"] == []


def test_what_was_pulled_runs_while_the_registry_is_down(push, runs, cli, calculator, own_registry):
    tag = f"oci://{own_registry.host}/kit:1"
    pinned = push(calculator, tag)
    cli("pull", tag)
    own_registry.close()
    for command in (["pull", tag], ["push", calculator, tag], ["run", f"{tag}.1"]):
        error = cli(*command, status=1).stderr
        assert tag in error and "Connection refused" in error
    assert runs(tag, calculator) and runs(pinned, calculator)


@pytest.mark.parametrize("damaged", ["*.wasm", "references/*"])
def test_a_damaged_cache_is_filled_again(push, runs, calculator, repository, pulled, damaged):
    pinned = push(calculator, repository)
    assert runs(pinned, calculator)
    [file] = pulled.glob(damaged)
    whole = file.read_bytes()
    file.write_bytes(whole[:-9] + b"\xff" * 9)
    assert runs(pinned, calculator)
    assert file.read_bytes() == whole


@pytest.mark.parametrize("part", ["layer", "longer layer", "manifest"])
def test_other_bytes_than_the_digest_names_are_refused(push, cli, editions, own_registry, pulled, workspace, part):
    first, second = (file.read_bytes() for file in editions)
    pinned, other = (push(file, f"{own_registry.host}/kit") for file in editions)
    if part == "manifest":
        own_registry.stored(pinned.partition("@")[2]).write_bytes(
            own_registry.stored(other.partition("@")[2]).read_bytes()
        )
    else:
        own_registry.stored(digest(first)).write_bytes(second if part == "layer" else first * 4)
    error = cli("pull", pinned, "-o", "copy.wasm", status=1).stderr
    assert pinned in error and re.search("digest|other bytes", error.replace(pinned, ""))
    assert not pulled.exists() and not (workspace / "copy.wasm").exists()
    cli("pull", other)


@pytest.mark.parametrize("missing", [":2", "-other:1", f"@{digest(b'')}"])
def test_what_the_registry_lacks_is_a_wrong_target(push, cli, calculator, repository, missing):
    push(calculator, f"{repository}:1")
    assert f"there is no {repository}{missing}" in cli("run", repository + missing, status=2).stderr


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("", "names no registry"),
        ("coder", "names no registry"),
        ("team/coder:1", "names no registry"),
        ("127.0.0.1:PORT/Capitals:1", "is not a reference"),
        ("127.0.0.1:PORT/kit:a tag", "is not a reference"),
        ("127.0.0.1:PORT/../kit", "is not a reference"),
        ("127.0.0.1:PORT/kit@sha256:abc", "is not a reference"),
        ("http://127.0.0.1:PORT/kit", "is not a reference"),
    ],
)
def test_a_bad_reference_is_wrong_usage(machine, registry, reference, cause):
    command = machine.command("run", f"oci://{reference.replace('PORT', str(registry.port))}")
    # Offline, so that a fault here cannot reach a public registry.
    error = run_offline(machine, command, machine.environment(), None, status=2).stderr
    assert cause in error and "REGISTRY/NAME:TAG" in error


@pytest.mark.parametrize(
    ("content", "version", "cause"),
    [
        (b"text", ":1", "not WebAssembly"),
        (CORE_MODULE, ":1", "core module"),
        (None, f"@{digest(b'')}", "takes a tag"),
    ],
)
def test_a_bad_push_publishes_nothing(cli, machine, calculator, repository, content, version, cause):
    machine.write({"kit.wasm": content or calculator.read_bytes()})
    assert cause in cli("push", "kit.wasm", repository + version, status=2).stderr
    assert "there is no" in cli("pull", repository + version, status=2).stderr


IMAGE = {"config": "application/vnd.oci.image.config.v1+json", "kind": "application/vnd.oci.image.layer.v1.tar+gzip"}


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (b"layer", IMAGE, "is not a WebAssembly component"),
        (b"notes", {"kind": "text/plain"}, "is not a WebAssembly component"),
        (CORE_MODULE, {}, "core module"),
        (b"small", {"size": (128 << 20) + 1}, "component_mib"),
    ],
)
def test_what_cannot_be_a_component_is_refused(cli, registry, name, repository, workspace, content, options, cause):
    publish(registry, name, content, **options)
    error = cli("pull", f"{repository}:1", "-o", "copy.wasm", status=2).stderr
    assert cause in error and f"{repository}:1" in error
    assert not (workspace / "copy.wasm").exists()


def test_an_index_of_images_is_refused(cli, registry, name, repository):
    image = publish(registry, name, b"layer", **IMAGE) | {"platform": {"architecture": "amd64", "os": "linux"}}
    registry.put_manifest(name, "all", mediaType="application/vnd.oci.image.index.v1+json", manifests=[image])
    assert "is not a WebAssembly component" in cli("run", f"{repository}:all", status=2).stderr


def test_a_layer_is_fetched_from_the_registry_alone(cli, registry, name, repository, sites):
    publish(registry, name, b"elsewhere", urls=[sites.named.url])
    registry.stored(digest(b"elsewhere")).unlink()
    assert "blob unknown" in cli("pull", f"{repository}:1", status=1).stderr
    assert sites.named.connections == 0


@pytest.mark.parametrize("login", ["password", "token"])
def test_a_login_that_another_tool_stored_is_used(lasting, oras, push, cli, machine, calculator, name, login):
    host = lasting(login).host
    oras("login", host, "--username", USER, "--password-stdin", stdin=PASSWORD)
    pinned = push(calculator, f"{host}/{name}:1")
    (machine.home / ".docker").rename(machine.home / "moved")
    output = cli("pull", pinned, env={"DOCKER_CONFIG": str(machine.home / "moved"), "ACPKIT_LOG": "trace"})
    assert output.stderr and PASSWORD not in output.stderr and basic() not in output.stderr


@pytest.mark.parametrize("key", ["credHelpers", "credsStore"])
def test_a_credential_helper_is_asked(lasting, docker, helper, push, cli, calculator, name, key):
    host = lasting("password").host
    helper(f"[ $host = {host} ] && echo '{json.dumps({'Username': USER, 'Secret': PASSWORD})}'")
    docker({key: {host: "vault"} if key == "credHelpers" else "vault"})
    assert cli("pull", push(calculator, f"{host}/{name}")).stderr == ""


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("echo credentials not found in native keychain; exit 1", None),
        ("echo the vault is locked >&2; exit 1", "the vault is locked"),
        (None, "credential helper"),
    ],
)
def test_what_is_public_is_pulled_though_a_helper_fails(
    lasting, docker, helper, push, cli, calculator, name, script, warning
):
    host = lasting("token").host
    docker({"auths": {host: {"auth": basic()}}})
    pinned = push(calculator, f"{host}/{name}")
    docker({"credsStore": "vault"})
    if script:
        helper(script)
    said = cli("pull", pinned).stderr
    assert warning in said if warning else said == ""


@pytest.mark.parametrize("password", [None, "wrong-password-9"])
@pytest.mark.parametrize("login", ["password", "token"])
def test_a_refusal_says_how_to_log_in(lasting, docker, cli, calculator, name, login, password):
    host = lasting(login).host
    # Another registry's login must not be tried here.
    docker({"auths": {"127.0.0.1:1": {"auth": basic()}} | ({host: {"auth": basic(password)}} if password else {})})
    for command in [["push", calculator]] + ([["pull"]] if password or login == "password" else []):
        error = cli(*command, f"{host}/{name}", status=1).stderr
        assert f"docker login {host}" in error
        assert "wrong-password" not in error


def test_agents_cannot_read_dockers_credentials(tool_user, machine, workspace):
    machine.write({"docker/config.json": json.dumps({"auths": {"127.0.0.1:1": {"auth": basic()}}}), "other.json": "{}"})
    use = tool_user("--approve", "all", env={"DOCKER_CONFIG": str(workspace / "docker")})
    assert not use.call("read_file", file_path="docker/config.json").ok
    assert use.call("read_file", file_path="other.json").ok


def test_other_hosts_need_a_trusted_certificate(push, cli, calculator, registry, tmp_path_factory):
    # Connecting to 0.0.0.0 leads to loopback, but it is not a loopback address.
    assert "https://" in cli("pull", f"0.0.0.0:{registry.port}/kit", status=1).stderr
    with contextlib.closing(Registry(tmp_path_factory.mktemp("registry"), tls=True)) as secure:
        trust = {"SSL_CERT_FILE": str(secure.certificate)}
        pinned = push(calculator, f"0.0.0.0:{secure.port}/kit", env=trust)
        assert "certificate" in cli("pull", pinned, status=1).stderr
        cli("pull", pinned, env=trust)


def test_a_terminal_shows_progress(machine, calculator, repository):
    size = f"{calculator.stat().st_size / 1024:.2f} KiB"
    for command in (["push", calculator], ["pull"]):
        with Terminal(machine.command(*command, repository), machine.environment(), machine.workspace) as terminal:
            assert f"█ {size}/{size}" in terminal.expect("@sha256:")
            assert terminal.wait() == 0
