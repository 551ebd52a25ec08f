#!/usr/bin/env python3
"""Adds the ACP registry's entry and the checksums to a folder of a release's files."""

import argparse
import hashlib
import json
import shutil
from pathlib import Path

REGISTRY = Path(__file__).parent / "registry"


def checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def entry(folder: Path, repository: str, tag: str) -> dict[str, object]:
    binaries = {}
    for archive in sorted(folder.glob("acpkit-*.tar.gz")):
        platform = archive.name.removeprefix("acpkit-").removesuffix(".tar.gz")
        binaries[platform] = {
            "archive": f"{repository}/releases/download/{tag}/{archive.name}",
            "sha256": checksum(archive),
            "cmd": "./acpkit.exe" if platform.startswith("windows") else "./acpkit",
            "args": ["run", "coder"],
        }
    if not binaries:
        raise SystemExit(f"{folder} has no acpkit-PLATFORM.tar.gz")
    return json.loads((REGISTRY / "agent.json").read_text()) | {
        "version": tag.removeprefix("v"),
        "repository": repository,
        "license_url": f"{repository}/blob/{tag}/LICENSE-MIT",
        "distribution": {"binary": binaries},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("repository", help="its address on GitHub")
    parser.add_argument("tag", help="such as v1.2.3")
    options = parser.parse_args()
    folder, sums = options.folder, options.folder / "SHA256SUMS"

    (folder / "agent.json").write_text(json.dumps(entry(folder, options.repository, options.tag), indent=2) + "\n")
    shutil.copy(REGISTRY / "icon.svg", folder)
    sums.write_text("".join(f"{checksum(file)}  {file.name}\n" for file in sorted(folder.iterdir()) if file != sums))


if __name__ == "__main__":
    main()
