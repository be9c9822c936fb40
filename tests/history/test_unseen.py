"""A thread whose history is missing may have written anything that it could reach."""
import re

import pytest

import support


def record(compiled, folder, *arguments, values="loads", buffer="512K"):
    return support.record(folder / "a.dump", [compiled("unseen.c", "-O0", "-Wl,-z,now"), *arguments],
                          "--backend", "translate", "--values", values, "--buffer", buffer,
                          "--history", "off")


def values_at_stops(dump, names, stops, *first):
    """What GDB prints in the caller of each stop(), latest first. None is unknown."""
    commands = ["reverse-continue", "up", *(f"print {name}" for name in names)]
    answers = support.debug(dump, *first, "break stop", *commands * stops)[len(first) + 1:]
    found = [re.search(r"^\$\d+ = (-?\d+)", answer, re.MULTILINE) for answer in answers]
    values = [match and int(match[1]) for match in found]
    return [values[i + 2:i + len(commands)] for i in range(0, len(values), len(commands))]


@pytest.mark.parametrize("values", ["loads", "none"])
def test_only_what_a_wrapped_thread_could_reach_is_unknown(compiled, tmp_path, values):
    dump = record(compiled, tmp_path, "wrapped", values=values, buffer="512K" if values == "loads" else "64K")
    after, during, before = values_at_stops(
        dump, ["state", "job.output", "own", "argument", "wrapped::outer", "constant"], 3)
    assert during == [None, None, 42, 41, 40, 7]
    assert before == [112, 111, 42, 41, 40, 7]
    assert after[0] in (222, None) and after[1:] == [222, 42, 41, 40, 7]


def test_a_thread_s_own_missing_past_is_unknown_wherever_we_have_been(compiled, tmp_path):
    dump = record(compiled, tmp_path, "own", values="none", buffer="64K")
    for first in ([], ["past goto start", "past goto end"]):
        assert values_at_stops(dump, ["request"], 1, *first) == [[None]]


def test_many_short_threads_are_kept(compiled, tmp_path):
    dump = record(compiled, tmp_path, "short", "100", buffer="4M")
    assert len(support.info(dump)["threads"]) == 102
    assert values_at_stops(dump, ["state"], 1) == [[112]]


def test_explain_accuses_no_freeing_whose_allocations_are_missing(compiled, tmp_path):
    text = support.reverse("explain", record(compiled, tmp_path, "consume", buffer="256K")).stdout
    assert "SIGSEGV" in text and not re.search("frees|freed", text)
