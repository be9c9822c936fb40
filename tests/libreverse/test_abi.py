"""Programs that were built against an earlier libreverse.so must go on working."""
import re
import sys

import pytest

from support import BUILD, ROOT, run

LIBRARY = BUILD / "libreverse" / "libreverse.so"
ABI = [sys.executable, ROOT / "packaging" / "abi.py"]
HEADER = """
    typedef enum { RV_FIRST, RV_SECOND } rv_kind;
    typedef struct { long size; int last; } rv_options;
    typedef struct { int pid; long start; } rv_process;
    typedef struct { rv_kind kind; long pc; } rv_step;
"""
SOURCE = """
    const rv_process *rv_open(const rv_options *options) { return 0; }
    int rv_get(long position, rv_step *step) { return 0; }
"""


def test_library_is_compatible_with_its_baseline():
    run(*ABI, "check", LIBRARY)


def test_library_exports_its_header_and_nothing_else():
    header = re.sub(r"/\*.*?\*/|typedef [^;{]*;", "", (ROOT / "libreverse" / "reverse.h").read_text(),
                    flags=re.DOTALL)
    exported = run("nm", "-D", "--defined-only", "--just-symbols", LIBRARY).stdout.split()
    assert set(exported) == set(re.findall(r"\b(rv_\w+)\(", header))


def build(folder, old="", new=""):
    assert old in HEADER + SOURCE
    (folder / "reverse.h").write_text(HEADER.replace(old, new))
    (folder / "a.c").write_text('#include "reverse.h"\n' + SOURCE.replace(old, new))
    run("gcc", "-g", "-shared", "-o", "a.so", "a.c", cwd=folder)
    return folder / "a.so"


@pytest.mark.parametrize("old, new, is_compatible", [
    ("int rv_get(", "void rv_new(void) {} int rv_get(", True),
    ("RV_SECOND", "RV_SECOND, RV_THIRD", True),
    ("int last;", "int last; long more;", True),
    ("long start;", "long start; long more;", True),
    ("int rv_get(", "static int rv_get(", False),
    ("long position", "int position", False),
    ("RV_FIRST", "RV_FIRST, RV_BETWEEN", False),
    ("long pc;", "long pc; long more;", False),
    ("int pid;", "int pid; long between;", False),
    ("long start;", "int start; long more;", False),
])
def test_check_tells_additions_from_breaks(tmp_path, old, new, is_compatible):
    run(*ABI, "refresh", build(tmp_path), tmp_path / "baseline")
    result = run(*ABI, "check", build(tmp_path, old, new), tmp_path / "baseline", status=None)
    assert (result.returncode == 0, "./dev abi" in result.stdout) == (is_compatible, not is_compatible)
    assert result.stderr == ""
