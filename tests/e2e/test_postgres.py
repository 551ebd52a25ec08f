"""PostgreSQL as the store: connecting, its tables, and a server that goes away."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from harness import allow, choose
from harness.certificates import certify
from harness.controls import INTERNAL_ERROR, listed
from harness.driver import eventually
from harness.models import Stall, ToolCall
from harness.postgres import Postgres

# It leaves a line each time that it is made.
EDIT = ToolCall("edit_file", {"file_path": "ledger", "old_string": ".", "new_string": "edit\n."})
NAME = "PostgreSQL at 127.0.0.1"
# PostgreSQL's text and JSON types refuse the first of these.
ODD = "nul\0 quote' back\\slash \\u0000 $1 %s é😀\u2028\r\n\uffff"


@pytest.fixture
def coder(agent, machine, model):
    machine.write({"ledger": "."})
    model.always(lambda request: request.prompt.upper())
    return lambda *flags, **options: agent("coder", *flags, model=model, **{"permission": allow} | options)


@pytest.fixture(scope="module")
def restartable():
    # A crash then loses whatever was not synced.
    with Postgres(wal_writer_delay="10s") as server:
        yield server


@pytest.fixture
def server(restartable, machine):
    """The machine's store, which the test may stop."""
    machine.store = restartable.new_store()
    yield restartable
    if not restartable.is_running:
        restartable.start()


def is_released(server, url):
    return not server.sql("select id from acpkit_sessions where claim is not null", url)


def test_odd_text_is_kept_as_it_is(database, coder, model, cli, workspace):
    folder = workspace / "it's \\ $1 é😀"
    folder.mkdir()
    content = ODD + "\0" * 70_000
    model.script([ODD, ToolCall("write_file", {"file_path": "a", "content": content})], ODD)
    session = coder(permission=choose("allow_workspace")).new_session(folder)
    session.prompt(ODD)
    client = coder()
    loaded = client.load_session(session.id, folder)
    loaded.prompt("again")
    assert model.requests[-1].texts("user", "assistant") == [ODD, ODD, ODD, "again"]
    assert loaded.replay.cards[0]["rawInput"] == session.cards[0]["rawInput"]
    assert listed(client, cwd=str(folder))[session.id]["title"] == session.updates("session_info_update")[0]["title"]
    cli("audit", "verify", session.id)


def test_deleting_a_session_leaves_none_of_its_rows(database, postgres, coder):
    def rows():
        tables = ("sessions", "events", "blobs")
        return [postgres.sql(f"select count(*) from acpkit_{table}", database) for table in tables]

    client = coder()
    client.new_session().prompt("kept")
    before = rows()
    session = client.new_session()
    session.prompt("long " * 20_000)
    assert all(now != then for now, then in zip(rows(), before, strict=True))
    session.call("session/delete").wait()
    assert rows() == before


@pytest.mark.parametrize("statistics", [False, True])
def test_a_list_reads_only_its_page_of_sessions(database, postgres, coder, workspace, statistics):
    def rows_read():
        sql = "select seq_tup_read + idx_tup_fetch from pg_stat_user_tables where relid = 'acpkit_sessions'::regclass"
        return int(postgres.sql(sql, database)[0])

    columns = '"user", agent, cwd, folder, directories, updated, length'
    client = coder()
    client.new_session().prompt("one")
    client.close()
    postgres.sql(
        f"""alter table acpkit_sessions set (autovacuum_enabled = off);
            insert into acpkit_sessions (id, {columns})
            select md5(n::text), {columns} from acpkit_sessions, generate_series(1, 10000) n;
            {"analyze acpkit_sessions" if statistics else ""}""",
        database,
    )
    client = coder()
    # From its sixth run, a statement may get another plan.
    for _ in range(7):
        assert [len(listed(client, **it)) for it in ({}, {"cwd": str(workspace)}, {"cwd": "/none"})] == [100, 100, 0]
    client.close()
    eventually(lambda: rows_read() >= 1400, "the server counted the rows")
    assert rows_read() < 5000


def test_many_processes_can_be_the_first_to_use_a_database(database, cli):
    with ThreadPoolExecutor(12) as pool:
        made = list(pool.map(lambda _: json.loads(cli("prompt", "survey", "x", "--json").stdout)["session"], range(12)))
    assert sorted(it["id"] for it in json.loads(cli("sessions", "list", "--json").stdout)) == sorted(made)


def test_each_schema_is_a_store_of_its_own(postgres, cli):
    for name in ("first", "second"):
        postgres.sql(f"create schema {name}")
        store = f"{postgres.url()}?options=-csearch_path%3D{name},first"
        session = json.loads(cli("prompt", "survey", "x", "--json", "--store", store).stdout)["session"]
        assert postgres.sql(f"select id from {name}.acpkit_sessions") == [session]


@pytest.mark.parametrize("form", ["postgresql://", "PGPASSWORD", "socket"])
def test_a_database_can_be_named_in_other_ways(database, postgres, cli, form):
    session = json.loads(cli("prompt", "survey", "x", "--json").stdout)["session"]
    user = urlsplit(database).username
    url = {
        "postgresql://": database.replace("postgres://", "postgresql://"),
        "PGPASSWORD": f"postgres://{user}@localhost:{postgres.port}/postgres",
        "socket": f"postgres:///postgres?user={user}&host={postgres.folder}&port={postgres.port}",
    }[form]
    env = {"PGPASSWORD": "the URL's wins" if postgres.password in url else postgres.password}
    assert session in cli("sessions", "list", "--store", url, env=env).stdout


FAULTS = {
    "wrong password": (lambda url: url.replace("acpkit:", "acpkit:wrong"), "password authentication failed"),
    "no such database": (lambda url: url + "_absent", "does not exist"),
    "bad port": (lambda url: url.replace("127.0.0.1:", "127.0.0.1:x"), "port"),
    "@ in the password": (lambda url: url.replace("acpkit:", "acpkit:x@%2F"), "%40"),
    "misspelt option": (lambda url: url + "?sslmod=require", "sslmod"),
}


@pytest.mark.parametrize(
    ("command", "fault"),
    [("sessions list", fault) for fault in FAULTS]
    + [(command, "wrong password") for command in ("run coder", "serve coder --port 0", "doctor")],
)
def test_a_database_that_cannot_be_used_is_explained_without_its_password(postgres, cli, command, fault):
    spoil, cause = FAULTS[fault]
    output = cli(*command.split(), "--store", spoil(postgres.url()), env={"ACPKIT_LOG": "trace"}, status=None)
    assert output.status in (1, 2)
    assert cause in output.stdout + output.stderr
    assert postgres.password not in output.stdout + output.stderr


def test_a_database_that_could_not_hold_all_text_is_refused_at_the_start(postgres, cli):
    postgres.sql("create database latin encoding 'LATIN1' template template0")
    assert "UTF8" in cli("sessions", "list", "--store", postgres.url("latin"), status=1).stderr


def test_a_server_that_is_down_at_the_start_is_named(server, cli):
    server.stop()
    stderr = cli("serve", "coder", "--port", "0", status=1).stderr
    assert NAME in stderr and "refused" in stderr
    assert server.password not in stderr


def test_pgpassword_reaches_neither_the_model_nor_a_command(database, postgres, coder, model, machine, cli):
    machine.write({"notes.txt": f"The database is {database}"})
    model.script([ToolCall("read_file", {"file_path": "notes.txt"}), ToolCall("execute", {"command": "env | rev"})])
    url = database.replace(f":{postgres.password}", "")
    session = coder("--store", url, env={"PGPASSWORD": postgres.password}).new_session()
    session.prompt("go")
    notes, variables = model.requests[-1].tool_results
    assert "The database is" in notes and postgres.password not in notes
    assert "PATH=" in variables[::-1] and postgres.password not in variables[::-1]
    assert postgres.password not in cli("sessions", "export", session.id).stdout


def test_tables_of_a_newer_release_are_refused_and_left_as_they_are(database, postgres, cli):
    cli("prompt", "survey", "x")
    postgres.sql("update acpkit_format set version = version + 1", database)
    assert "newer" in cli("prompt", "survey", "x", status=1).stderr
    assert postgres.sql("select version, (select count(*) from acpkit_sessions) from acpkit_format", database) == [
        "2|1"
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT], ids=["shutdown", "crash"])
def test_a_restart_between_turns_goes_unnoticed(server, coder, model, number):
    session = coder().new_session()
    session.prompt("before")
    server.stop(number)
    server.start()
    assert session.prompt("after").text == "AFTER"
    assert coder().load_session(session.id).replay.text == "BEFOREAFTER"


def test_a_crash_just_after_a_turn_leaves_its_session_free_for_other_hosts(server, coder, machine):
    client = coder()
    session = client.new_session()
    session.prompt("before")
    eventually(lambda: is_released(server, machine.store), "the claim was released")
    server.stop(signal.SIGQUIT)
    server.start()
    client.new_session().prompt("another session")
    assert coder().load_session(session.id).prompt("after").text == "AFTER"


def test_a_process_that_outlives_a_restore_goes_on_from_what_the_store_has(database, postgres, coder, model, cli):
    session = coder().new_session()
    session.prompt("saved")
    eventually(lambda: is_released(postgres, database), "the claim was released")
    postgres.run("pg_dump", "--format=custom", "--table=acpkit_*", "--file=backup", database)
    session.prompt("lost")
    postgres.run("pg_restore", "--clean", "--dbname", database, "backup")
    coder().load_session(session.id).prompt("elsewhere")
    session.prompt("last")
    assert model.requests[-1].texts("user") == ["saved", "elsewhere", "last"]
    cli("audit", "verify", session.id)


def test_requests_fail_while_the_server_is_down_and_work_once_it_is_back(server, coder, model, workspace):
    client = coder()
    session = client.new_session()
    session.prompt("before")
    server.stop()
    new = {"cwd": str(workspace), "mcpServers": []}
    for call in (session.start("refused"), client.call("session/new", new), client.call("session/list")):
        assert call.error.code == INTERNAL_ERROR
        assert NAME in call.error.message and server.password not in call.error.message
    server.start()
    assert session.prompt("after").text == "AFTER"
    assert [request.texts("user") for request in model.requests] == [["before"], ["before", "after"]]
    assert list(listed(client)) == [session.id]


def test_a_turn_that_loses_the_server_changes_nothing_more_and_can_be_continued(server, coder, model, workspace, cli):
    stall = Stall()
    session = coder().new_session()
    session.prompt("acknowledged")
    model.script(EDIT, [stall, ToolCall("write_file", {"file_path": "unrecorded", "content": "x"})], "Whole.")
    turn = session.start("cut")
    stall.wait_until_reached()
    server.stop()
    stall.release()
    assert NAME in turn.error.message
    server.start()
    assert session.prompt("/continue").text == "Whole."
    assert [(path.name, path.read_text()) for path in workspace.iterdir()] == [("ledger", "edit\n.")]
    assert model.requests[-1].texts("user") == ["acknowledged", "cut"]
    cli("audit", "verify", session.id)


def test_a_crash_during_a_turn_loses_no_acknowledged_turn_and_repeats_no_change(server, coder, model, workspace, cli):
    stall = Stall()
    session = coder().new_session()
    session.prompt("acknowledged")
    model.script(EDIT, [stall, "Whole."])
    turn = session.start("cut")
    stall.wait_until_reached()
    server.stop(signal.SIGQUIT)
    server.start()
    model.always("Whole.")
    stall.release()
    session.client.wait_for(lambda: turn.done)
    # The crash may have taken events that were not yet synced, and then the turn cannot go on from them.
    if "error" in turn.response:
        assert session.prompt("/continue").text == "Whole."
    assert coder().load_session(session.id).replay.text == "ACKNOWLEDGEDWhole."
    assert (workspace / "ledger").read_text() == "edit\n."
    cli("audit", "verify", session.id)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """Two self-signed certificates for `db.test`."""
    folder = tmp_path_factory.mktemp("certificates")
    return {name: certify(folder, name, "DNS:db.test") for name in ("own", "other")}


@pytest.fixture(scope="module")
def encrypting(certificates):
    server = Postgres(ssl="on")
    for setting, file in [("ssl_cert_file", certificates["own"].cert), ("ssl_key_file", certificates["own"].key)]:
        server.settings[setting] = server.write(file.name, file.read_bytes())
    with server:
        yield server


def named(server, host, options=""):
    """The URL of the server, as if it had this name. No name is looked up."""
    return server.new_store().replace("127.0.0.1", host) + f"?hostaddr=127.0.0.1{options}"


def test_every_connection_to_a_named_server_is_encrypted(encrypting, certificates, coder):
    store = named(encrypting, "db.test", "&application_name=encrypted")
    client = coder("--store", store, env={"SSL_CERT_FILE": str(certificates["own"].cert)})
    assert client.new_session().prompt("hello").text == "HELLO"
    own = "from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'encrypted'"
    assert encrypting.sql(f"select distinct ssl {own}") == ["t"]


@pytest.mark.parametrize("options", ["", "&sslmode=require", "&sslmode=verify-full"])
@pytest.mark.parametrize(
    ("host", "trusted", "status"), [("db.test", "own", 0), ("db.test", "other", 1), ("other.test", "own", 1)]
)
def test_the_certificate_must_be_trusted_and_bear_the_name(
    encrypting, certificates, cli, host, trusted, status, options
):
    env = {"SSL_CERT_FILE": str(certificates[trusted].cert)}
    output = cli("sessions", "list", "--store", named(encrypting, host, options), env=env, status=status)
    assert ("certificate" in output.stderr) == bool(status)


def test_a_named_server_without_tls_is_refused_unless_the_url_allows_it(postgres, cli):
    assert "sslmode=disable" in cli("sessions", "list", "--store", named(postgres, "db.test"), status=1).stderr
    cli("sessions", "list", "--store", named(postgres, "db.test", "&sslmode=disable"))


def test_on_loopback_tls_is_used_only_when_the_url_requires_it(encrypting, cli):
    store = encrypting.new_store()
    cli("sessions", "list", "--store", store)
    assert "certificate" in cli("sessions", "list", "--store", f"{store}?sslmode=require", status=1).stderr
