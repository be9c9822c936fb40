"""Floating-point and vector values in the past, against a live GDB."""
import pytest

import support

CPU = open("/proc/cpuinfo").read()
X87 = ["p $st0", "p $st1", "p $st2", "p/x $fctrl", "p/x $fstat", "p/x $ftag"]


@pytest.fixture
def both(compiled, tmp_path):
    def live_and_past(case, commands, *flags):
        program = compiled("floating.c", "-O1", "-frounding-math", "-Wl,--no-as-needed", "-lm")
        live = support.dialogue(["gdb", program],
                                ["handle SIGUSR1 nostop noprint", "break stop", f"run {case}", *commands])
        dump = support.record(tmp_path / "dump", [program, case], "--backend", "translate",
                              "--buffer", "256K", *flags)
        past = support.debug(dump, "break stop", "reverse-continue", *commands)
        assert all(answer.startswith("$") for answer in live[3:])
        return [[answer.splitlines()[0] for answer in answers] for answers in (live[3:], past[2:])]
    return live_and_past


@pytest.mark.parametrize("case, needs, commands", [
    ("rounding", "sse2", ["p $mxcsr", "p/x $fctrl"]),
    ("registers", "sse2", X87),
    ("scatter", "avx512f", []),
    ("operands", "avx2", ["p $xmm9.v2_double"])])
def test_values_are_those_of_a_live_run(both, case, needs, commands):
    if needs not in CPU:
        pytest.skip(f"this CPU lacks {needs}")
    live, past = both(case, ["p seen", *commands])
    assert past == live


def test_a_changed_rounding_mode_misleads_nothing_without_logged_values(both):
    commands = ["p seen.third", "p seen.flushed", "p seen.long_third", "p $mxcsr", "p/x $fctrl"]
    for live, past in zip(*both("rounding", commands, "--values", "none", "--buffer", "64K")):
        assert past == live or "<unavailable>" in past


def test_the_path_alone_gives_them_from_the_program_s_start(both):
    live, past = both("start", ["p seen.third", "p seen.sum"], "--values", "none")
    assert past == live
