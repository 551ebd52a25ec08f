"""However a file was saved, it gives the clean file's result or a message that names the cause."""

import json

import pytest

from harness.controls import commands
from harness.driver import Driver
from harness.models.samples import read
from harness.saving import FORMS, LOOSE_FORMS, decomposed

FOLDER = "mes réglages 設定"
CONFIG = '# Réglages\nmodel = "openai-chat:modèle"\n\n[budgets]\nturn = { calls = 5 }\n'
POLICY = '[[rule]]\nname = "pay"\nwhen = """\npath.contains("/payé/")\n"""\nverdict = "deny"\nreason = "privé"\n'
MCP = '{\n"mcpServers": {\n"notes": {"command": "absent-é", "args": ["${UNSET:-x}"]}\n}\n}\n'
SCRIPT = '[\n{"thought": "Hm.",\n"text": "Voilà."}\n]\n'
SKILL = "---\nname: release\ndescription: Prépare la 版.\n---\nÉtape une.\n"

each_form = pytest.mark.parametrize("save", LOOSE_FORMS.values(), ids=LOOSE_FORMS)


@pytest.fixture
def saved(machine):
    """`saved(NAME, BYTES)` is the path of a file outside the workspace, in a folder with an awkward name."""

    def write(name, content):
        path = machine.acpkit_home / name if name == "config.toml" else machine.home / FOLDER / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        return path

    return write


def flags_for(path):
    return {
        "config.toml": [],
        "policy.toml": ["--policy", path],
        "mcp.json": ["--mcp-config", path],
        "keys.env": ["--env-file", path],
        "script.json": ["--model", f"script:{path}"],
    }[path.name]


@each_form
def test_config_policy_mcp_config_and_env_file_take_effect(agent, machine, model, saved, save):
    keys = f"# Clés\nOPENAI_API_KEY={model.key}\nexport OPENAI_BASE_URL = '{model.env['OPENAI_BASE_URL']}'\n"
    files = {"config.toml": CONFIG, "policy.toml": POLICY, "mcp.json": MCP, "keys.env": keys}
    flags = [flag for name, text in files.items() for flag in flags_for(saved(name, save(text)))]
    machine.write({"payé/a": "private", "open/a": "public"})
    driver = Driver(agent("coder", *flags), model)
    denied, allowed = driver.batch(read("payé/a"), read("open/a")).results
    assert (denied, allowed.split()[-1]) == ("Denied: policy rule `pay`: privé", "public")
    assert model.requests[0].body["model"] == "modèle"
    assert "absent-é" in driver.session.prompt("/mcp-servers").text


@pytest.mark.parametrize("rule", [str, decomposed], ids=["composed rule", "decomposed rule"])
def test_a_rule_matches_however_accents_are_encoded(tool_user, machine, saved, rule):
    policy = POLICY + '[[rule]]\nname = "word"\nwhen = \'tool == "grep" && args.pattern == "é"\'\nverdict = "deny"\n'
    use = tool_user("--policy", saved("policy.toml", rule(policy).encode()))
    for spell in (str, decomposed):
        machine.write({spell("payé/a"): "", spell("reçu/a"): ""})
        assert [use.call("read_file", file_path=spell(path)).ok for path in ("payé/a", "reçu/a")] == [False, True]
        assert [use.call("grep", pattern=spell(pattern)).ok for pattern in "éç"] == [False, True]


def test_a_script_plays(agent, saved):
    client = agent("coder", *flags_for(saved("script.json", b"[]")))
    for form, save in LOOSE_FORMS.items():
        saved("script.json", save(SCRIPT))
        turn = client.new_session().prompt("Go.")
        assert (turn.thoughts, turn.text) == ("Hm.", "Voilà."), form


def test_agents_md_and_skills_reach_the_model(agent, machine, model):
    client = agent("coder", model=model)
    for form, save in FORMS.items():
        machine.write({"AGENTS.md": save("Règle une.\n<!-- Caché. -->\nRègle deux.\n")})
        machine.write({f".agents/skills/{name}/SKILL.md": save(SKILL) for name in ("release", "mise à jour")})
        driver = Driver(client, model)
        assert commands(driver.session).get("release", {}).get("description") == "Prépare la 版.", form
        system = driver.request().system
        assert "Règle une. Règle deux." in " ".join(system.split()), form
        assert "- mise à jour (`.agents/skills/mise à jour/SKILL.md`): Prépare la 版.\n" in system, form
        model.script("Done.")
        driver.session.prompt("/release")
        prompt = model.requests[-1].prompt
        assert "Étape une." in prompt, form
        assert not set(system + prompt) & set("\r\ufeff\ufffd"), form
        assert driver.session.cards == [], form


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("AGENTS.md", "Règle une.".encode("latin-1"), "not UTF-8"),
        (".agents/skills/a/SKILL.md", SKILL.encode("latin-1", "ignore"), "not UTF-8"),
        (".agents/skills/a/SKILL.md", SKILL.replace("description", "descripton"), "missing field `description`"),
        (".agents/skills/a/SKILL.md", f"```markdown\n{SKILL}```\n", "does not start with YAML"),
    ],
    ids=["Latin-1 instructions", "Latin-1 skill", "misspelt key", "pasted with its fence"],
)
def test_unusable_guidance_gets_a_card_with_the_cause(agent, machine, model, path, content, cause):
    machine.write({path: content})
    card = Driver(agent("coder", model=model), model).batch().card
    assert path in card.text and cause in card.text


@pytest.fixture
def export(cli, saved):
    cli("prompt", "coder", "Où ça?", *flags_for(saved("script.json", SCRIPT.encode())))
    return cli("sessions", "export", cli("sessions", "list").stdout.split()[0]).stdout


def test_an_export_verifies_and_imports(cli, export, saved):
    verdict = cli("audit", "verify", "--file", "-", stdin=export).stdout
    for form, save in LOOSE_FORMS.items():
        path = saved("export.json", save(export))
        assert cli("audit", "verify", "--file", path).stdout == verdict, form
        copy = cli("sessions", "import", path).stdout.strip()
        assert "Où ça?" in cli("sessions", "show", copy).stdout, form


def test_an_altered_export_is_refused_with_the_cause(cli, export, saved):
    for content, cause in [
        (export.encode("latin-1", "ignore"), "not UTF-8"),
        (decomposed(export).encode(), "was changed"),
        (export.replace('"blobs"', '"blobz"').encode(), "`blobz`"),
        (export.replace('"prev"', '"perv"', 1).encode(), "`perv`"),
        (export.replace('"version"', '"verison"', 1).encode(), "missing field `version`"),
    ]:
        path = saved("export.json", content)
        for command in (["sessions", "import"], ["audit", "verify", "--file"]):
            output = cli(*command, path, status=None)
            assert (output.status > 0, cause in output.stderr) == (True, True), output.stderr


@pytest.mark.parametrize(
    ("name", "text"),
    {"config.toml": CONFIG, "policy.toml": POLICY, "mcp.json": MCP, "keys.env": "A=é", "script.json": SCRIPT}.items(),
    ids=lambda value: value if "\n" not in value else "",
)
def test_a_file_in_latin_1_is_named_with_the_remedy(cli, saved, name, text):
    output = cli("prompt", "coder", "Go.", *flags_for(saved(name, text.encode("latin-1"))), status=None)
    assert output.status > 0
    assert name in output.stderr and "save it as UTF-8" in output.stderr


def servers(**entry):
    return json.dumps({"mcpServers": {"a": entry}})


MISSPELT = [
    ("config.toml", "[limit]", "limit"),
    ("config.toml", "[limits]\nmemory_mb = 1", "memory_mb"),
    ("config.toml", "[budgets]\ndaily = { cost = 1 }", "daily"),
    ("config.toml", "[budgets.turn]\ncall = 1", "call"),
    ("config.toml", "[budgets.day]\nCost = 1", "Cost"),
    ("config.toml", '[providers.ollama]\nbase_url = "x"', "base_url"),
    ("config.toml", '[providers.antropic]\nkey_env = "MINE"', "antropic"),
    ("config.toml", '[models."ollama:a"]\nwindows = 1', "windows"),
    ("config.toml", '[models."olama:a"]\nwindow = 1', "olama"),
    ("config.toml", '[settings.codr]\nTEAM = "a"', "codr"),
    ("config.toml", '[settings."deploy.wasm"]\nTEAM = "a"', "deploy.wasm"),
    ("config.toml", '[limits]\nsteps = 9\napprove = "all"', "approve"),
    ("policy.toml", POLICY.replace("[[rule]]", "[[rules]]"), "rules"),
    ("policy.toml", POLICY.replace("reason", "raison"), "raison"),
    ("policy.toml", POLICY + "kill = true", "kill"),
    ("mcp.json", '{"servers": {}}', "servers"),
    ("mcp.json", servers(url="http://unused.invalid", header={}, disabled=True), "header"),
    ("script.json", '[{"txt": "a"}]', "txt"),
    ("script.json", '["a", {"calls": [{"name": "ls", "args": {}}]}]', "args"),
]


@pytest.mark.parametrize(("name", "text", "key"), MISSPELT, ids=[f"{name} {key}" for name, _, key in MISSPELT])
def test_a_misspelt_or_misplaced_key_is_named(cli, saved, name, text, key):
    script = [] if name == "script.json" else flags_for(saved("script.json", SCRIPT.encode()))
    output = cli("prompt", "coder", "Go.", *flags_for(saved(name, text.encode())), *script, status=None)
    assert output.status > 0
    assert f"`{key}`" in output.stderr


def test_a_variable_that_is_nearly_a_known_one_gets_a_warning(cli, component, saved):
    meant = {"ANTHROPIC_APIKEY": "ANTHROPIC_API_KEY", "openai_base_url": "OPENAI_BASE_URL", "LIMT": "LIMIT"}
    others = ["OPENAI_API_KEY", "TEAM", "DATABASE_URL", "GROQ_API_KEY"]
    path = saved("keys.env", "".join(f"{name}=hush-hush\n" for name in [*meant, *others]).encode())
    stderr = cli("run", component("tests/guests/settings"), "--env-file", path).stderr
    warnings = [line for line in stderr.splitlines() if "keys.env" in line]
    assert sorted(tuple(line.split("`")[1::2]) for line in warnings) == sorted(meant.items())
    assert "hush" not in stderr


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("# Lone carriage returns\rNAME=a\r", "a"),
        ("NAME=a # A comment\n", "a"),
        ("NAME=a#b==\n", "a#b=="),
        ("NAME='C:\\Mes outils\\$é'\n", "C:\\Mes outils\\$é"),
        ('MY_PART=a\nNAME="${MY_PART} b"\n', "a b"),
        ("NAME=old\nNAME=new\n", "new"),
    ],
)
def test_an_env_files_value_is_read_as_a_shell_would(agent, saved, text, value):
    config = saved("mcp.json", servers(command="absent<${NAME}>").encode())
    session = agent("coder", *flags_for(config), *flags_for(saved("keys.env", text.encode()))).new_session()
    assert f"absent<{value}>" in session.prompt("/mcp-servers").text


@pytest.mark.parametrize("line", ["NAME=C:\\tools", "NAME=two words", "NAME: value", 'NAME="unclosed', "set NAME=a"])
def test_an_env_files_bad_line_is_placed_with_the_remedy(cli, saved, line):
    stderr = cli("run", "coder", *flags_for(saved("keys.env", f"A=1\r\n\r\n{line}\r\n".encode())), status=2).stderr
    assert "line 3 is not NAME=value" in stderr and "single quotes" in stderr
