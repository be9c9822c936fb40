"""A thread pool, replayed."""
import re

import pytest

import support
from support import debug

MODES = pytest.mark.parametrize("mode", ["serial", "parallel"])


def at(mark):
    return f"pool.cpp:{support.line_of('pool.cpp', mark)}"


def record(compiled, dump, mode, milliseconds):
    """Returns the arguments of the call that frees, its thread, and how many jobs that had done."""
    said = support.reverse("record", "-o", dump, "--threads", mode, "--", compiled("pool.cpp", "-O2"),
                           milliseconds, status=None)
    return re.search(r"(closed=.*) by (\d+) after (\d+)", said.stdout).groups()


def check_free(dump, arguments, tid, jobs):
    answers = debug(dump, "break close_session", "reverse-continue", "print jobs_done", "thread", marks=True)
    assert f"close_session ({arguments})" in answers[1] and "inferred" not in answers[1]
    assert answers[2].split()[-1] == jobs and f".{tid})" in answers[3]


@pytest.fixture(scope="module")
def pool(compiled, tmp_path_factory):
    dump = tmp_path_factory.mktemp("pool") / "a.dump"
    return dump, record(compiled, dump, "serial", 10)


def test_free_is_reached_with_its_arguments(pool):
    check_free(pool[0], *pool[1])


@pytest.mark.long
@MODES
def test_free_half_a_second_before_the_crash_is_always_reached(compiled, tmp_path, mode):
    for run in range(20):
        check_free(tmp_path / f"{run}.dump", *record(compiled, tmp_path / f"{run}.dump", mode, 500))


def test_threads_come_and_go_with_their_variables(each_gdb, pool):
    answers = debug(pool[0], "info threads", "watch greeting", "reverse-continue", "info threads",
                    "print jobs_done", "delete", "past goto start", "info threads", "break close_session",
                    "continue", "watch -location closed->counter", "thread 2", "continue", "backtrace")
    assert [len(re.findall(r"^[* ] +\d+ +Thread", answers[i], re.M)) for i in (0, 3, 7)] == [4, 2, 1]
    assert at("greet") in answers[2] and answers[4].split()[-1] == "-7"
    assert "New value = (long *) 0x0" in answers[12] and re.match("#0 .*close_session", answers[13])


def test_origin_crosses_the_queue(pool):
    (answer,) = debug(pool[0], "past origin parcel")
    assert re.search(rf"thread 1 .*to deliver.*thread 2 .*pool::submit.*thread 2 .*{at('made')}.*getrandom",
                     answer, re.DOTALL)


@pytest.mark.long_with_current_gdb
def test_scheduler_locking(each_gdb, pool):
    where = "python print(gdb.selected_thread().ptid[1], gdb.selected_frame().name())"
    start = ["delete", "past goto start", f"tbreak {at('busy')}", "continue", "break churn"]
    answers = debug(pool[0], *start, "next", where, *start, "set scheduler-locking off", "next", where,
                    "set scheduler-locking on", "thread 2", "continue", where)
    (main, stepped), (worker, stopped), (last, _) = (answers[i].split() for i in (6, 14, 18))
    assert (stepped, stopped) == ("main", "churn") and worker != main == last
    assert "Breakpoint" not in answers[17]
