"""Debian's own programs crash under the translator as they do natively, and GDB steps back from there."""
import signal
import subprocess
import time
from pathlib import Path

import pytest

import support

SEGV, ABRT, FPE, BUS = signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS
TRANSLATE = ("--backend", "translate")


@pytest.fixture(autouse=True)
def debians_programs(monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")


# The status that it ends with, and the signal at which it is dumped.
@pytest.mark.parametrize("case, ending, first", [
    ("yasm-size", SEGV, SEGV), ("gxl2gv-noid", SEGV, SEGV), ("dash-div-overflow", FPE, FPE),
    ("perl-sort-undef", SEGV, SEGV), ("luajit-jit-overrun", SEGV, SEGV), ("ninja-self-include", SEGV, SEGV),
    ("python-double-free", ABRT, ABRT), ("python-threads-segv", SEGV, SEGV),
    ("python-mmap-sigbus", BUS, BUS), ("ruby-fiddle", ABRT, SEGV)])
def test_ends_as_natively_and_steps_back(tmp_path, case, ending, first):
    command = support.crash_case(case, tmp_path)
    if support.run(*command, status=None, cwd=tmp_path).returncode != -ending:
        pytest.skip(f"this version of {command[0]} does not crash")
    support.reverse("record", *TRANSLATE, "-o", "a.dump", *command, status=-ending, cwd=tmp_path)
    dump = tmp_path / "a.dump"
    info = support.info(dump, "--last", 100000)
    assert (info["signal"], info["window"], info["gaps"]) == (first, 100000, [])
    assert info["shares"]["unknown"] < 0.02
    answers = support.debug(dump, "print $pc", "reverse-stepi", "print $pc", "reverse-finish", "continue",
                            "print $pc", flags=["--last", "100000"])
    at_end, before, again = (answers[i].split("=")[1] for i in (0, 2, 5))
    assert at_end == again != before and "No more" not in answers[3]


def count_endless_waits(pid):
    futex = "202"
    calls = [path.read_text().split() for path in Path(f"/proc/{pid}/task").glob("*/syscall")]
    return sum(call[0] == futex and call[4] == "0x0" for call in calls)


def test_deadlock(tmp_path):
    command = support.crash_case("python-deadlock", tmp_path)
    with subprocess.Popen([support.REVERSE, "record", *TRANSLATE, *command], cwd=tmp_path) as program:
        try:
            deadline = time.monotonic() + 120
            while count_endless_waits(program.pid) < 2:
                assert program.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            dump = support.reverse("snap", program.pid).stdout.strip()
        finally:
            program.kill()
    assert len(support.info(dump, "--last", 100000)["threads"]) == 2
    answers = support.debug(dump, "thread apply all bt", "reverse-finish", flags=["--last", "100000"])
    assert answers[0].count("PyThread_acquire_lock_timed") == 2 and "No more" not in answers[1]
