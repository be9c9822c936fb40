"""`reverse snap` writes its dump while the process goes on."""
import fcntl
import os
import select
import subprocess
import time
from pathlib import Path

import pytest

import logs
import support
from services import finish, rounds, running

RECORD = (support.REVERSE, "record", "--buffer", "256K", "-o", "a.dump")


@pytest.fixture
def program(compiled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return compiled("awkward/running.c", "-O1")


def assert_is_of_one_moment(dump):
    values = [int(answer.split()[-1]) for answer in
              support.debug(dump, "print rounds", *(f"print *places[{index}]" for index in range(5)))]
    assert values == sorted(values, reverse=True) and values[0] - values[-1] <= 1 and values[-1]
    assert logs.replays(dump)
    return values[0]


def test_the_process_goes_on_meanwhile(program):
    """A full pipe keeps the writer from saying that it has finished."""
    errors, full = os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    with running("env", "MEBIBYTES=32", *RECORD, program, "memories", stderr=full) as service:
        before = rounds(service)
        with subprocess.Popen([support.REVERSE, "snap", str(service.pid)]) as asker:
            while not Path("a.dump").exists() and asker.poll() is None:
                time.sleep(0.01)
            try:
                os.write(service.stdin.fileno(), b"\n")
                assert select.select([service.stdout], [], [], 60)[0] and asker.poll() is None
            finally:
                os.read(errors, 1 << 20)
        assert before <= assert_is_of_one_moment("a.dump") < int(service.stdout.readline())
    os.close(errors)
    os.close(full)


@pytest.mark.parametrize("case, mode", [("waiting", "serial"), ("busy", "parallel")])
def test_each_snap_replays_and_so_does_the_crash(program, case, mode):
    with running(*RECORD, "--threads", mode, program, case) as service:
        for _ in range(2):
            rounds(service)
            support.reverse("snap", service.pid)
        finish(service)
    assert [logs.replays(dump) for dump in Path().glob("a*.dump")] == [True] * 3
