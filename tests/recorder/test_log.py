"""The event log as it is recorded. tests/replay tries whether it is enough to replay."""
from collections import namedtuple

import pytest

import support
from support import BUILD, run

Log = namedtuple("Log", "ring absence streams")
TRANSLATE = ("--backend", "translate")
READ = 0


def read_log(dump):
    """An event is a list of its kind and its numbers, of which the first is the count if it leads."""
    lines = run(BUILD / "tests" / "recorder" / "list_log", dump).stdout.splitlines()
    absence, streams = None, []
    for kind, *rest in map(str.split, lines[1:]):
        if kind == "absent":
            absence = " ".join(rest)
        elif kind == "stream":
            streams.append([])
        else:
            streams[-1].append([kind, *map(int, rest)])
    return Log([int(word) for word in lines[0].split()[1:]], absence, streams)


@pytest.mark.parametrize("source, case", [
    ("control.c", "branches"), ("control.c", "tricks"), ("control.c", "strings"), ("control.c", "vdso"),
    ("signals.c", "traps"), ("signals.c", "retried"), ("signals.c", "system_calls"),
    ("signals.c", "storm 300"), ("changing.c", "without_mprotect"), ("processes.c", "vforked")])
def test_counts_agree_with_the_ring(compiled, tmp_path, source, case):
    command = [compiled(f"awkward/{source}", "-O2", "-static"), *case.split()]
    log = read_log(support.record(tmp_path / "a.dump", command, *TRANSLATE, "--buffer", "256M"))
    is_whole, count, *signals = log.ring
    events = log.streams[0]
    assert is_whole and [event[1] for event in events if event[0] == "end"] == [count]
    assert [event[1] for event in events if event[0] == "signal"] == signals
    leads = [event for event in events if event[0] not in ("write", "registers", "other")]
    for place in 1, 2:
        assert [event[place] for event in leads] == sorted(event[place] for event in leads)


@pytest.mark.parametrize("flags, why", [
    (("--history", "off"), "--history off"), (("--history", "4K"), "outgrew --history 4K"),
    (("--values", "none"), "--values none"),
    (("--backend", "step", "--max-steps", "100"), "only the translate")])
def test_says_why_there_is_none(tmp_path, flags, why):
    command = ["dd", "if=/dev/urandom", "of=/dev/null", "count=1000", "status=none"]
    dump = support.record(tmp_path / "a.dump", command, *TRANSLATE, "--on-exit", *flags)
    log = read_log(dump)
    assert why in log.absence and not log.streams and log.ring[1] > 0


def test_a_long_log_goes_through_a_file(tmp_path):
    command = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=40001", "count=1000", "status=none"]
    events, = read_log(support.record(tmp_path / "a.dump", command, *TRANSLATE, "--on-exit")).streams
    assert sum(event[0] == "call" and event[3:] == [READ, 40001] for event in events) == 1000
    assert [path.name for path in tmp_path.iterdir()] == ["a.dump"]


def test_a_child_goes_on_in_its_parents_stream(tmp_path):
    support.reverse("record", *TRANSLATE, "--on-exit", "-o", tmp_path / "%p.dump", "--", "sh", "-c", "(:); :")
    parent, child = (read_log(path).streams[0] for path in tmp_path.iterdir())
    shared = next(index for index, pair in enumerate(zip(parent, child)) if pair[0] != pair[1])
    assert shared > 20 and parent[shared][:2] == child[shared][:2]
    assert 0 in (parent[shared][4], child[shared][4]) and parent[shared][4] != child[shared][4]
