"""Builds the wheel for pip (PEP 517): the Python package, with the command and the library that it needs.

It is Meson's own install, zipped. It needs no Python package, so pip works without an index.
"""
import base64
import hashlib
import json
import os
import subprocess
import tempfile
import zipfile
from pathlib import Path
from typing import Iterator

TAG = "py3-none-linux_x86_64"
SONAME = "libreverse.so.0"
METADATA = """\
Metadata-Version: 2.1
Name: reverse
Version: {version}
Summary: Step backwards from a core dump
License: MIT
Requires-Python: >=3.9
"""
WHEEL = f"Wheel-Version: 1.0\nGenerator: reverse\nRoot-Is-Purelib: false\nTag: {TAG}\n"


class UnsupportedOperation(Exception):
    pass


def meson(*arguments: object) -> None:
    # pip hides the system's Python packages, and Meson is one of them.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    try:
        subprocess.run(["meson", *map(str, arguments)], env=environment, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"cannot build Reverse: {error}\n"
                         "It needs the packages under Build-Depends in debian/control.") from error


def installed_files(prefix: Path, data: str) -> Iterator[tuple[str, Path]]:
    """Each with its name in the wheel, which cannot hold links."""
    [package] = prefix.glob("lib/python*/*/reverse")
    for path in sorted(package.iterdir()):
        yield f"reverse/{path.name}", path
    for path in (prefix / "bin" / "reverse", prefix / "lib" / SONAME, *sorted(prefix.glob("share/**/*"))):
        if path.is_file():
            yield f"{data}/data/{path.relative_to(prefix)}", path


def record_line(wheel: zipfile.ZipFile, name: str) -> str:
    contents = wheel.read(name)
    digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(contents)}\n"


def build_wheel(wheel_directory: str, config_settings: object = None,
                metadata_directory: object = None) -> str:
    with tempfile.TemporaryDirectory() as folder:
        build, prefix = Path(folder, "build"), Path(folder, "prefix")
        meson("setup", build, "--prefix", prefix, "--libdir", "lib", "--strip", "-Dtests=disabled")
        meson("install", "-C", build, "--quiet")
        version = json.loads((build / "meson-info" / "intro-projectinfo.json").read_text())["version"]
        name, about = f"reverse-{version}-{TAG}.whl", f"reverse-{version}.dist-info"
        with zipfile.ZipFile(Path(wheel_directory, name), "w", zipfile.ZIP_DEFLATED) as wheel:
            for member, path in installed_files(prefix, f"reverse-{version}.data"):
                wheel.write(path, member)
            wheel.write("LICENSE", f"{about}/LICENSE")
            wheel.writestr(f"{about}/METADATA", METADATA.format(version=version))
            wheel.writestr(f"{about}/WHEEL", WHEEL)
            lines = [record_line(wheel, member) for member in wheel.namelist()]
            wheel.writestr(f"{about}/RECORD", "".join(lines) + f"{about}/RECORD,,\n")
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("`meson dist` makes the source tarball, and pip installs from that too")
