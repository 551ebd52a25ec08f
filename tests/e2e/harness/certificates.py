"""Certificates for TLS."""

import subprocess
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Identity:
    cert: Path
    key: Path


def certify(
    folder: Path, name: str, subject: str | None = None, *, signer: Identity | None = None, rsa: bool = False
) -> Identity:
    """For a subject such as `IP:127.0.0.1`, or else for an authority. Without `signer`, it signs itself."""
    made = Identity(folder / f"{name}.crt", folder / f"{name}.key")
    key = ["rsa:2048"] if rsa else ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command = ["openssl", "req", "-x509", "-newkey", *key, "-nodes", "-subj", f"/CN={name}"]
    if subject:
        command += ["-addext", f"subjectAltName={subject}", "-addext", "basicConstraints=critical,CA:FALSE"]
    else:
        command += ["-addext", "keyUsage=keyCertSign"]
    if signer:
        command += ["-CA", str(signer.cert), "-CAkey", str(signer.key)]
    subprocess.run([*command, "-out", made.cert, "-keyout", made.key], check=True, capture_output=True)
    return made
