"""What a release holds: the SDKs' packages, and the ACP registry's entry. `tests/install` covers the crates."""

import hashlib
import json
import re
import shutil
import sys
import tomllib
from xml.etree import ElementTree

import pytest

from harness import ROOT, rust_env
from harness.client import Client
from harness.components import BUILD_SECONDS
from harness.machine import Machine
from harness.paths import BINARY, tool
from harness.process import AgentProcess
from harness.python_builds import python_env

VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
REPOSITORY = "https://forge.example/owner/name"
LICENCES = {"LICENSE-APACHE", "LICENSE-MIT"}


@pytest.fixture(scope="module")
def packages(tmp_path_factory, compile_cache):
    machine = Machine(tmp_path_factory.mktemp("packer"), compile_cache)
    env = machine.environment(env=python_env() | {"PIP_FIND_LINKS": str(tool("flit"))})
    machine.run([str(ROOT / "release/pack-sdks"), "packages"], env)
    return machine.workspace / "packages"


def files_in(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    return {file.relative_to(folder): file.read_bytes() for file in files}


def test_the_wheel_takes_the_place_of_a_python_projects_copy_of_the_sdk(cli, machine, packages, workspace):
    cli("new", "counter", "--lang", "python")
    project, site = workspace / "counter", machine.scratch("site-packages")
    shutil.rmtree(project / ".sdk")
    settings = f'[project]\nname = "counter"\nversion = "1.0.0"\ndependencies = ["acpkit-guest=={VERSION}"]\n'
    (project / "pyproject.toml").write_text(settings)
    env = machine.environment(env=python_env() | {"ACPKIT_SDK": None, "ACPKIT_BIN": str(BINARY)})

    wheel = packages / f"acpkit_guest-{VERSION}-py3-none-any.whl"
    machine.run([sys.executable, "-m", "pip", "install", "--target", str(site), str(wheel)], env)
    assert files_in(site / "acpkit_guest") == files_in(ROOT / "guest-sdk/python/acpkit_guest")
    assert {file.name for file in site.glob("*.dist-info/licenses/*")} == LICENCES

    env["PYTHONPATH"] = str(site)
    machine.run([sys.executable, "-c", "import agent"], env, cwd=project)
    assert "1 passed" in machine.run([sys.executable, "-m", "pytest"], env, cwd=project, seconds=BUILD_SECONDS).stdout


def test_the_tarball_takes_the_place_of_a_typescript_projects_copy_of_the_sdk(cli, machine, packages, workspace):
    cli("new", "counter", "--lang", "ts")
    project = workspace / "counter"
    shutil.rmtree(project / ".sdk")
    env = machine.environment(env=rust_env() | {"PATH": f"{BINARY.parent}:{machine.env['PATH']}"})

    def npm(*args, **options):
        return machine.run(["npm", *args], env, cwd=project, seconds=BUILD_SECONDS, **options).stdout

    npm("install", "--prefer-offline", "--no-audit", "--no-fund", str(packages / f"acpkit-guest-{VERSION}.tgz"))
    installed = project / "node_modules/acpkit-guest"
    assert files_in(installed / "src") == files_in(ROOT / "guest-sdk/js/src")
    assert {file.name for file in installed.iterdir()} == LICENCES | {"package.json", "src"}
    assert not (project / "node_modules/esbuild").exists()

    npm("test")
    (project / "wrong.ts").write_text('import { agent } from "acpkit-guest";\nagent(3);\n')
    assert re.findall(r"(?m)^(\S+)\(\d+,\d+\): error", npm("run", "check", status=None)) == ["wrong.ts"]


def test_every_package_and_the_changelog_have_the_programs_version(cli):
    def read(name):
        return (ROOT / name).read_text()

    assert cli("--version").stdout == f"acpkit {VERSION}\n"
    assert {
        tomllib.loads(read("guest-sdk/rust/Cargo.toml"))["package"]["version"],
        tomllib.loads(read("guest-sdk/rust/macros/Cargo.toml"))["package"]["version"],
        tomllib.loads(read("guest-sdk/python/pyproject.toml"))["project"]["version"],
        json.loads(read("guest-sdk/js/package.json"))["version"],
        re.search(r"(?m)^## (\d\S*)", read("CHANGELOG.md"))[1],
    } == {VERSION}


def describe(machine, **options):
    command = [sys.executable, str(ROOT / "release/describe.py"), ".", REPOSITORY, "v1.2.3"]
    return machine.run(command, machine.environment(), **options)


def test_the_registry_entry_pins_each_archive_and_starts_an_agent_that_offers_to_sign_in(machine, workspace):
    archive = workspace / "acpkit-linux-x86_64.tar.gz"
    machine.write({archive.name: "one", "acpkit-windows-x86_64.tar.gz": "two", "acpkit-guest-1.2.3.tgz": "no program"})
    describe(machine)

    entry = json.loads((workspace / "agent.json").read_text())
    binaries = entry["distribution"]["binary"]
    assert (entry["id"], entry["version"], entry["repository"]) == ("acpkit", "1.2.3", REPOSITORY)
    assert entry["name"] and entry["description"]
    assert (ROOT / entry["license_url"].removeprefix(f"{REPOSITORY}/blob/v1.2.3/")).is_file()
    assert binaries.keys() == {"linux-x86_64", "windows-x86_64"}
    assert binaries["windows-x86_64"]["cmd"] == "./acpkit.exe"
    linux = binaries["linux-x86_64"]
    assert linux["archive"] == f"{REPOSITORY}/releases/download/v1.2.3/{archive.name}"
    assert linux["sha256"] == hashlib.sha256(archive.read_bytes()).hexdigest()
    assert machine.run(["sha256sum", "--check", "SHA256SUMS"], machine.environment()).stdout.count(": OK") == 5

    (machine.home / "acpkit").symlink_to(BINARY)
    process = AgentProcess([linux["cmd"], *linux["args"]], machine.environment(), machine.home, machine.scratch("log"))
    client = Client(process, workspace)
    try:
        assert "agent" in [method.get("type", "agent") for method in client.initialize()["authMethods"]]
    finally:
        client.finish()


def test_a_release_without_programs_gets_no_entry(machine, workspace):
    assert "has no acpkit-PLATFORM.tar.gz" in describe(machine, status=1).stderr
    assert list(workspace.iterdir()) == []


def test_the_icon_has_the_size_and_the_colour_that_the_registry_demands():
    icon = ElementTree.parse(ROOT / "release/registry/icon.svg").getroot()
    assert (icon.get("width"), icon.get("height")) == ("16", "16")
    paints = {part.get(name) for part in icon.iter() for name in ("fill", "stroke", "style")}
    assert paints - {None, "none"} == {"currentColor"}
