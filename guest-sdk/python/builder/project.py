"""Which module a project starts from, where its imports come from, and what it depends on."""

import codecs
import difflib
import re
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reporting import BuildError

# PEP 723.
_INLINE_METADATA = re.compile(r"^# /// script\n((?:#(?: .*)?\n)+?)# ///$", re.MULTILINE)


@dataclass(frozen=True)
class Project:
    name: str
    version: str
    # The folder that was named, or the one that holds the file that was.
    folder: Path
    module: str
    # Where imports are looked for. The first holds the module.
    roots: list[Path]
    requirements: list[str]
    # The files that do or could describe it.
    descriptions: list[Path]

    @classmethod
    def at(cls, entry: Path, search: list[Path]) -> "Project":
        folder = entry if entry.is_dir() else entry.parent
        file = _main_file(folder) if entry.is_dir() else entry
        root = _root_of(file, folder, search)
        parts = file.relative_to(root).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if parts[0] in sys.stdlib_module_names or any("." in part for part in parts):
            raise BuildError(f"{file} cannot be imported as `{'.'.join(parts)}`: rename it")

        # The nearest description counts, as far up as the root, or the folder above a root named `src`.
        top = root.parent if root.name == "src" else root
        homes = [folder, *(parent for parent in folder.parents if parent.is_relative_to(top))]
        descriptions = [home / name for home in homes for name in ("pyproject.toml", "requirements.txt")]
        about = _read_table(folder / "pyproject.toml", "project") if entry.is_dir() else {}
        siblings = [] if (file.parent / "__init__.py").is_file() else [file.parent]
        return cls(
            name=str(about.get("name", entry.stem if entry.is_file() else entry.name)),
            version=str(about.get("version", "0.0.0")),
            folder=folder,
            module=".".join(parts),
            roots=list(dict.fromkeys([root, *search, *siblings])),
            requirements=_requirements(file, descriptions),
            descriptions=descriptions,
        )


def _main_file(folder: Path) -> Path:
    manifest = folder / "pyproject.toml"
    settings = _read_table(manifest, "tool", "acpkit")
    if unknown := settings.keys() - {"module"}:
        raise BuildError(f"{manifest}: `[tool.acpkit]` has no key `{min(unknown)}`; it has only `module`")
    if module := settings.get("module"):
        path = str(module).replace(".", "/").strip("/")
        names = [f"{path}.py", f"{path}/__init__.py"]
    else:
        package = re.sub(r"\W", "_", str(_read_table(manifest, "project").get("name", folder.name))).lower()
        names = ["agent.py", "__init__.py", f"{package}/agent.py", f"{package}/__init__.py"]
    for file in (base / name for base in (folder, folder / "src") for name in names):
        if file.is_file():
            return file
    found = ", ".join(sorted(file.name for file in folder.glob("*.py"))) or "no Python file"
    raise BuildError(
        f"{folder} has none of {', '.join(names)}; it has {found}.\n"
        'Name a file, or set `module = "package.module"` under `[tool.acpkit]` in pyproject.toml.'
    )


def _root_of(file: Path, folder: Path, search: list[Path]) -> Path:
    """The folder from which `file` is imported."""
    is_package = (folder / "__init__.py").is_file()
    for root in search:
        if file.is_relative_to(root) and file != root / "__init__.py":
            return root
    if not is_package:
        return folder / "src" if file.is_relative_to(folder / "src") else folder
    return next(parent for parent in folder.parents if not (parent / "__init__.py").is_file())


def _requirements(file: Path, descriptions: list[Path]) -> list[str]:
    if block := _INLINE_METADATA.search(file.read_text("utf-8-sig", "replace")):
        return _listed(_parse_toml(re.sub(r"(?m)^# ?", "", block[1]), file), file)
    for path in filter(Path.is_file, descriptions):
        if path.suffix == ".txt":
            text = re.sub(r"(?m)(^|\s)#.*|--hash[= ]\S+", "", _read_text(path).replace("\\\n", ""))
            return [line.strip() for line in text.splitlines() if line.strip()]
        if listed := _listed(_read_table(path, "project"), path):
            return listed
    return []


def _listed(table: dict[str, Any], path: Path) -> list[str]:
    listed = _member(table, "dependencies", [], path)
    if not isinstance(listed, list) or not all(isinstance(it, str) for it in listed):
        raise BuildError(f"{path}: `dependencies` must be a list of strings")
    return listed


def _member(table: dict[str, Any], key: str, default: Any, path: Path) -> Any:
    """Other keys are other tools' business, unless one is nearly this."""
    if key not in table and (near := difflib.get_close_matches(key, table, n=1, cutoff=0.8)):
        raise BuildError(f"{path}: unknown key `{near[0]}`; did you mean `{key}`?")
    return table.get(key, default)


def _read_table(path: Path, *keys: str) -> dict[str, Any]:
    table = _parse_toml(_read_text(path), path) if path.is_file() else {}
    for key in keys:
        if not isinstance(table := _member(table, key, {}, path), dict):
            raise BuildError(f"{path}: `{key}` must be a table")
    return table


def _read_text(path: Path) -> str:
    """In Windows PowerShell, `pip freeze > requirements.txt` writes UTF-16."""
    is_wide = path.read_bytes().startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return path.read_text("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise BuildError(f"{path} is not UTF-8; save it as UTF-8") from None


def _parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BuildError(f"{path}: {error}") from None
