"""--threads parallel, the default."""
import os
import signal
import subprocess

import pytest

import logs
import support

RECORD = ("record", "--backend", "translate", "--buffer", "256K")


@pytest.fixture
def sharing(compiled):
    return compiled("sharing.cpp", "-O1", "-static")


def verdict_of(tmp_path, *command, status=-signal.SIGSEGV):
    support.reverse(*RECORD, "-o", tmp_path / "%p.dump", "--", *command, status=status)
    dump, = tmp_path.glob("*.dump")
    return logs.verdict(dump)


@pytest.mark.parametrize("case", ["locks", "queue", "atomics", "races", "mappings", "calls", "signals",
                                  "unfinished"])
def test_replays_in_whole(sharing, tmp_path, case):
    assert verdict_of(tmp_path, sharing, case, 300).startswith("reproduced")


def test_child_inherits_the_history_of_threads(sharing, tmp_path):
    assert " 7 threads" in verdict_of(tmp_path, sharing, "forking", 300, status=0)


@pytest.mark.long
@pytest.mark.parametrize("threads, verdict", [(300, "reproduced"), (520, "more than 512 threads")])
def test_hundreds_of_threads(sharing, tmp_path, threads, verdict):
    assert verdict in verdict_of(tmp_path, sharing, "queue", 3, threads)


def test_gives_up_the_log_for_a_mutex_that_inherits_priority(compiled, tmp_path):
    turns = compiled("awkward/turns.c", "-O2", "-static")
    assert "need --threads serial" in verdict_of(tmp_path, turns, "inheriting")
    assert "need --threads serial" in support.reverse("info", *tmp_path.glob("*.dump")).stdout


def test_says_that_a_limit_on_addresses_is_in_the_way(sharing, tmp_path):
    script = f"ulimit -v 8000000; exec {sharing} atomics 10"
    assert "ulimit -v" in verdict_of(tmp_path, "sh", "-c", script)


def test_program_outlives_the_monitor(sharing, tmp_path):
    command = [support.REVERSE, *RECORD, "--", sharing, "until_told", "100"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path) as program:
        assert program.stdout.readline() == b"begun\n"
        with open(f"/proc/{program.pid}/status") as status:
            monitor, = (int(line.split()[1]) for line in status if line.startswith("TracerPid"))
        assert monitor
        os.kill(monitor, signal.SIGKILL)
        program.stdin.close()
        assert program.wait(timeout=120) == 0
