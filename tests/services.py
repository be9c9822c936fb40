"""Programs that run on while a test attaches to them or snaps them."""
import contextlib
import signal
import subprocess
from pathlib import Path

import pytest

import support


@contextlib.contextmanager
def running(*command, **options):
    """A program that has said "ready"."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True, **options) as program:
        try:
            assert program.stdout.readline() == "ready\n"
            yield program
        finally:
            program.kill()


def rounds(program):
    """Has running.c do some work, and returns how much it has done."""
    program.stdin.write("\n")
    program.stdin.flush()
    return int(program.stdout.readline())


def finish(program, status=-signal.SIGILL):
    assert (program.communicate(timeout=60)[0], program.returncode) == ("done\n", status)


@contextlib.contextmanager
def attached(program, *flags, launcher=(support.REVERSE,)):
    """The `reverse` that records it."""
    command = [*launcher, "record", "--pid", program.pid, "-o", "a.dump", *flags]
    with subprocess.Popen([str(word) for word in command], stderr=subprocess.PIPE, text=True) as recorder:
        try:
            said = recorder.stderr.readline()
            if "ptrace_scope" in said:
                pytest.skip("attaching is forbidden here")
            assert said.startswith("reverse: recording "), said
            yield recorder
        finally:
            recorder.kill()


def status_of(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


def assert_finds_the_store(dump, truth):
    """For service.c, with the line that it printed."""
    stop, *values = support.debug(dump, "watch session", "reverse-continue", "print session", "print served",
                                  "print token", "print checksum")[1:]
    assert f"service.c:{support.line_of('service.c', 'drop')}" in stop
    assert [value.split()[-1] for value in values] == truth.split()
