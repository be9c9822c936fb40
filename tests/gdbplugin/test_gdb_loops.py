"""Conditions and steps cost no more in a long loop than in a short one."""
import re

import pytest

import support
from support import debug

COUNT = 20000
SHOW = "python print('i is', int(gdb.parse_and_eval('i')))"
WHERE = "python frame = gdb.selected_frame(); print(frame.name(), frame.find_sal().line)"


def line(mark):
    return support.line_of("loops.c", mark)


@pytest.fixture(scope="module")
def dump(compiled, tmp_path_factory):
    return support.record(tmp_path_factory.mktemp("loops") / "a.dump", [compiled("loops.c", "-O0"), COUNT],
                          "--backend", "translate")


@pytest.fixture(params=[["--no-replay"], []], ids=["ring", "replay"])
def flags(request):
    return request.param


def test_conditions_are_decided_in_the_server(each_gdb, dump, flags):
    answers = debug(dump, "break add if i == 19000 || given->number == 18000L * 18000",
                    "break add if given->small == -7 && given->kind == 31 && given->flag && i > 17000",
                    "set debug remote 1", *["reverse-continue", SHOW] * 3, "condition 1 i / 2 == 9900",
                    *["continue", SHOW] * 2, flags=flags)
    second = next(i for i in range(COUNT, 17000, -1) if i % 1000 == 7 and i % 32 == 31)
    found = re.findall(r"i is (\d+)", "".join(answers))
    assert list(map(int, found)) == [second, 19000, 18000, second, 19800]
    assert len(re.findall(r"Sending packet: \$(bc|vCont;c)", "".join(answers))) == 5


def test_condition_that_cannot_be_evaluated_is_left_to_gdb(dump, flags):
    answers = debug(dump, "break add if *(int *)(i - i) == 1", "reverse-continue", "print i", flags=flags)
    assert "Error in testing" in answers[1] and answers[2].split()[-1] == str(COUNT - 1)


@pytest.mark.long_with_current_gdb
def test_steps_cross_loops(each_gdb, dump, flags):
    start = f"tbreak {line('before')}", "reverse-continue", "next"
    answers = debug(dump, *start, "next", WHERE, "print total", "next", "reverse-step", WHERE, *start, "step",
                    WHERE, "print number", f"tbreak loops.c:{line('spin')}", "continue",
                    *["reverse-step"] * 12, flags=flags)
    assert answers[4].split() == answers[8].split() == ["main", str(line("spin"))]
    assert answers[5].split()[-1] == str(2 * COUNT - 1)
    assert answers[13].split()[0] == "twice" and answers[14].split()[-1] == str(COUNT // 2)
    assert f"twice (number={COUNT // 2})" in "".join(answers[17:])
