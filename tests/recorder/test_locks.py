"""The translator keeps the locks that each thread holds, with the calls that took them."""
import signal

import pytest

import support
from support import run

LIST_LOCKS = support.BUILD / "tests/recorder/list_locks"


@pytest.fixture
def locks(compiled, tmp_path):
    """For each: whether its thread is the first, its kind, its name, and the innermost calls."""
    def record(case, flags=("-no-pie",)):
        program = compiled("awkward/locks.c", "-O2", *flags)
        support.reverse("record", "--backend", "translate", "--buffer", "64K", "-o", tmp_path / "a.dump",
                        program, case, status=-signal.SIGSEGV)
        names = {int(line.split()[0], 16): line.split()[2]
                 for line in run("nm", "--defined-only", program).stdout.splitlines()}
        pid = support.info(tmp_path / "a.dump", "--last", 1)["pid"]
        lines = run(LIST_LOCKS, tmp_path / "a.dump").stdout.splitlines()
        return [(int(tid) == pid, kind, names.get(int(address, 16)), *calls[:3])
                for tid, kind, address, *calls in map(str.split, lines)]
    return record


@pytest.mark.parametrize("linking", ["-no-pie", "-static"])
def test_locks_older_than_the_window(locks, linking):
    assert locks("waiting", [linking]) == [(True, "mutex", "first", "take", "take_early", "waiting"),
                                           (False, "mutex", "second", "take", "take_late", "take_both"),
                                           (False, "mutex", "first", "awaited")]


def test_only_calls_that_succeed_count(locks):
    assert [lock[1:4] for lock in locks("kinds")] == [
        ("mutex", "first", "kinds"), ("mutex", "second", "kinds"), ("read", "readable", "kinds"),
        ("write", "writable", "kinds")]


def test_release_in_any_order(locks):
    assert [lock[2:5] for lock in locks("in_any_order")] == [
        ("recursive", "take", "take_early"), (None, "take", "take_late")]


def test_the_oldest_are_kept(locks):
    found = locks("too_many")
    assert len(found) == 32 and found[0][2] == "row"


@pytest.mark.parametrize("case, expected", [
    ("released_by_waiting", (True, "mutex", "first", "take", "take_late")),
    ("abandoned", (False, "mutex", "first", "take", "take_early")),
    ("below_a_guard_page", (True, "mutex", "first", "take", "take_early")),
    ("amid_signals", (True, "mutex", "recursive", "take", "take_early"))])
def test_one_lock_is_left(locks, case, expected):
    assert [lock[:5] for lock in locks(case)] == [expected]


def test_kept_dump_has_its_lock():
    listing = run(LIST_LOCKS, support.ROOT / "testdata/formats/1-locks.dump.zst").stdout
    assert [line.split()[1] for line in listing.splitlines()] == ["mutex"]
