"""A project's manifests, however they were saved. Each build stops at a planted mistake, which shows what was read."""

import pytest

from harness import rust_env
from harness.components import BUILD_SECONDS
from harness.python_builds import python_env
from harness.saving import FORMS

WINDOWS_FORMS = ["CRLF", "byte-order mark", "UTF-16LE"]
# Refused before anything is installed.
PLANTED = "`./dépôt` is not a package's name"
PYPROJECT = '[project]\nname = "café"\ndependencies = ["./dépôt"]\n'
INLINE = '# /// script\n# dependencies = ["./dépôt"]\n# ///\n'


@pytest.fixture
def refusal(cli, machine):
    def build(files, env=None):
        machine.write({f"mon projet 版/{name}": content for name, content in files.items()})
        return cli("build", "mon projet 版", env=env or python_env(), status=2, seconds=BUILD_SECONDS).stderr

    return build


@pytest.mark.parametrize(
    ("name", "text", "form"),
    [
        *(("pyproject.toml", PYPROJECT, form) for form in WINDOWS_FORMS),
        *(("requirements.txt", "# Mine\n./dépôt \\\n  --hash=sha256:00\n", form) for form in WINDOWS_FORMS),
        *(("agent.py", INLINE, form) for form in WINDOWS_FORMS[:2]),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_pythons_dependencies_are_read(refusal, name, text, form):
    assert PLANTED in refusal({"agent.py": "", name: FORMS[form](text)})


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("pyproject.toml", PYPROJECT.encode("latin-1"), "not UTF-8"),
        ("pyproject.toml", '[tool.acpkit]\nmain = "a"', "`main`"),
        ("pyproject.toml", '[tool.acpkti]\nmodule = "a"', "`acpkti`"),
        ("pyproject.toml", PYPROJECT.replace("dependencies", "dependancies"), "`dependancies`"),
        ("pyproject.toml", 'project = "a"', "`project` must be a table"),
        ("agent.py", INLINE.replace("dependencies", "dependences"), "`dependences`"),
    ],
    ids=["Latin-1", "unknown key", "misspelt table", "misspelt key", "not a table", "inline"],
)
def test_a_mistake_in_a_python_manifest_is_named(refusal, name, content, said):
    stderr = refusal({"agent.py": "", name: content})
    assert name in stderr and said in stderr


def test_other_tools_settings_are_left_alone(refusal):
    others = "[project.optional-dependencies]\ndev = []\n[dependency-groups]\ndev = []\n[tool.ruff]\nanything = 1\n"
    assert PLANTED in refusal({"agent.py": "", "pyproject.toml": PYPROJECT + others})


@pytest.mark.parametrize("form", WINDOWS_FORMS[:2])
def test_package_json_is_read(refusal, form):
    assert "src/agent.js, début.ts" in refusal({"package.json": FORMS[form]('{\n"main": "début.ts"\n}\n')}, rust_env())


def test_a_misspelt_dependencies_in_package_json_is_named(refusal):
    files = {"package.json": '{"dependancies": {"absent": "1"}}', "agent.ts": 'import "absent";'}
    assert "Add it to `dependencies` in package.json" in refusal(files, rust_env())
