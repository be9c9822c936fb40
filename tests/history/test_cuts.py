"""What happens on one side of a cut is not lost on the other."""
from pathlib import Path

import pytest

import reverse
import support


@pytest.fixture
def record(compiled, tmp_path):
    return lambda case, values, *flags: support.record(
        tmp_path / "a.dump", [compiled("cuts.c", "-O1", "-static"), case],
        "--backend", "translate", "--values", values, *flags)


@pytest.mark.parametrize("case, name, truth",
                         [("protect", "table", 1), ("protect-unseen", "table", 2),
                          ("patch", "constants", 2), ("bit", "flags", 3)])
def test_no_exact_bit_is_wrong_after_a_store_of_unknown_address(record, case, name, truth):
    with reverse.open(record(case, "none"), segment=5000) as history:
        [moment] = history.executions(history.symbol("look_here"))
        value = history._handle.read_value(moment.position, history.symbol(name), 8)
    assert (value.bits ^ truth) & value.exact == 0


def seen_at_look_here(dump, **options):
    with reverse.open(dump, **options) as history:
        [moment] = history.executions(history.symbol("look_here"))
        return moment.registers.rsp, moment.registers.r15, moment.read(history.symbol("sink"))


def test_values_flow_from_older_segments(record):
    assert seen_at_look_here(record("forwards", "none"), segment=5000)[1:] == (42, 41)


def test_share_right_holds_across_cuts_with_the_path_alone(record, tmp_path):
    dump = record("shuffle", "none", "--truth", tmp_path / "a.truth")
    whole, cut = (support.score(dump, *flags)["uses"] for flags in ([], ["--segment", 5000]))
    assert cut["correct"] > whole["correct"] - 0.5 > 50 and cut["wrong"] <= whole["wrong"]


def test_rsp_is_known_before_a_longjmp_in_a_newer_segment(record):
    dump = record("jump", "none")
    # The window leaves out the start, from which rsp would follow too.
    rsp = seen_at_look_here(dump, last=40000)[0]
    assert rsp is not None and seen_at_look_here(dump, last=40000, segment=5000)[0] == rsp


@pytest.mark.parametrize("values", ["loads", "none"])
def test_a_blocked_call_writes_nothing_at_a_cut(record, values):
    dump = record("blocked", values)

    def writes(**options):
        with reverse.open(dump, **options) as history:
            return [write.position for write in history.writes(history.symbol("time_left"))]
    assert writes(segment=5000) == writes(replay=False)


@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="the processor has no AVX2")
def test_half_done_gather_does_not_reach_into_the_past(record):
    with reverse.open(record("gather", "loads"), segment=5000, last=45000) as history:
        assert history.at(history.start).registers.xmm9 in (0, None)
