"""Fixtures for the end-to-end tests."""

import contextlib
import socket
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from harness.client import Client
from harness.components import Components
from harness.driver import Driver
from harness.graphs import Graphs
from harness.machine import Argument, Machine, Output
from harness.mcp_site import McpSite
from harness.models import PROVIDERS, LlamaServer, MockModel, OpenAiChat
from harness.postgres import Postgres
from harness.puppet import Puppets, requesting
from harness.real_clients import RealClients, Run, SdkRun
from harness.remote import Remotes
from harness.sites import Site, Sites


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory: pytest.TempPathFactory, worker_id: str) -> Path:
    """Shared by all the processes of this test run."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session")
def compile_cache(run_folder: Path) -> Path:
    cache = run_folder / "compile-cache"
    cache.mkdir(mode=0o700, exist_ok=True)
    return cache


@pytest.fixture(scope="session")
def component(run_folder: Path, compile_cache: Path, tmp_path_factory: pytest.TempPathFactory) -> Components:
    """`component("examples/coder")` is the path of that project's component."""
    return Components(run_folder / "components", Machine(tmp_path_factory.mktemp("builder"), compile_cache))


@pytest.fixture
def machine(tmp_path: Path, compile_cache: Path) -> Machine:
    return Machine(tmp_path, compile_cache)


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    """A server for the tests that do not stop it."""
    with Postgres() as server:
        yield server


@pytest.fixture
def database(machine: Machine, postgres: Postgres) -> Iterator[str]:
    """The URL of an empty store in PostgreSQL, which is now the machine's."""
    machine.store = postgres.new_store()
    yield machine.store
    assert not (machine.acpkit_home / "sessions.db").exists(), "a command used the default store"


@pytest.fixture(params=["sqlite", "postgres"])
def each_store(request: pytest.FixtureRequest) -> None:
    """Runs a test on each kind of store."""
    if request.param == "postgres":
        request.getfixturevalue("database")


@pytest.fixture
def workspace(machine: Machine) -> Path:
    return machine.workspace


@pytest.fixture
def agent(machine: Machine) -> Iterator[Callable[..., Client]]:
    """`agent(TARGET, *flags)` is an initialized client of `acpkit run`. See `Machine.agent` and `Client`."""
    with contextlib.ExitStack() as cleanup:

        def launch(*args: Argument, initialize: bool = True, **options: Any) -> Client:
            client = machine.agent(*args, **options)
            cleanup.callback(client.finish)
            if initialize:
                client.initialize()
            return client

        yield launch


@pytest.fixture
def cli(machine: Machine) -> Callable[..., Output]:
    """`cli(*args, status=0)` runs any other command."""
    return machine.cli


@pytest.fixture
def remotes(machine: Machine) -> Iterator[Remotes]:
    """`remotes.serve(TARGET, *flags).connect()` and `remotes.mirror(server)` are initialized clients."""
    remotes = Remotes(machine)
    with remotes.cleanup:
        yield remotes


@pytest.fixture
def model() -> Iterator[OpenAiChat]:
    """A mock model, for the `model=` argument of `agent`, `cli`, `acpx` and `python_sdk`."""
    server = OpenAiChat()
    yield server
    server.finish()


@pytest.fixture
def mock_of() -> Iterator[Callable[..., MockModel]]:
    """`mock_of("anthropic")` is a mock of that provider. A second argument replaces its usual model."""
    with contextlib.ExitStack() as cleanup:

        def start(provider: str, name: str | None = None) -> MockModel:
            server = PROVIDERS[provider]()
            server.model = name or server.model
            cleanup.callback(server.finish)
            return server

        yield start


@pytest.fixture(params=PROVIDERS)
def each_model(request: pytest.FixtureRequest, mock_of: Callable[..., MockModel]) -> MockModel:
    """Runs a test against a mock of each provider."""
    return mock_of(request.param)


@pytest.fixture
def tool_user(agent: Callable[..., Client], model: OpenAiChat) -> Callable[..., Driver]:
    """`tool_user(*flags, **client_options)` is a session of `coder` whose model calls the tools that it is told to."""

    def open_session(*flags: Argument, folder: Path | None = None, **options: Any) -> Driver:
        return Driver(agent("coder", *flags, model=model, **options), model, cwd=folder)

    return open_session


@pytest.fixture
def dead_host() -> Iterator[str]:
    """A loopback `ADDRESS:PORT` where nothing listens, and which nothing else can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def mcp_site() -> Iterator[McpSite]:
    with McpSite() as site:
        yield site


@pytest.fixture
def llama(machine: Machine) -> Iterator[LlamaServer]:
    """A real model, for the `model=` argument of `agent` and `cli`."""
    with contextlib.closing(LlamaServer(machine.home)) as server:
        server.wait_until_ready()
        yield server


@pytest.fixture
def real_clients(machine: Machine) -> Iterator[RealClients]:
    clients = RealClients(machine)
    yield clients
    clients.check_new_messages()


@pytest.fixture
def acpx(real_clients: RealClients) -> Callable[..., Run]:
    return real_clients.acpx


@pytest.fixture
def python_sdk(real_clients: RealClients) -> Callable[..., SdkRun]:
    return real_clients.python_sdk


@pytest.fixture
def graphs(machine: Machine, agent: Callable[..., Client], component: Components) -> Graphs:
    """`graphs.open(description)` is a session of an agent with that graph. See `harness.graphs`."""
    return Graphs(machine, agent, component("tests/guests/graphs"))


@pytest.fixture(scope="session")
def hostile(component: Components) -> Path:
    """Requests a model, reading, writing, browsing and opening URLs."""
    return component("tests/guests/hostile")


@pytest.fixture
def puppets(agent: Callable[..., Client], machine: Machine, hostile: Path) -> Puppets:
    """`puppets(*flags)` is a session of the hostile guest."""
    return Puppets(agent, machine, hostile)


@pytest.fixture(scope="session")
def lasting_sites() -> Iterator[Sites]:
    sites = Sites(Site(), Site(), Site())
    yield sites
    for site in sites:
        site.close()


@pytest.fixture
def sites(lasting_sites: Sites) -> Sites:
    for site in lasting_sites:
        site.forget()
    return lasting_sites


@pytest.fixture(scope="session")
def caller(hostile: Path, lasting_sites: Sites, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The hostile guest, requesting nothing but HTTP to two of the sites and to their address without a port."""
    named, other, _ = lasting_sites
    hosts = [named.host, other.host, f"localhost:{named.port}", "127.0.0.1"]
    return requesting(hostile, hosts, tmp_path_factory.mktemp("caller") / "caller.wasm")
