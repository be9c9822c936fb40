"""The step recorder, and the analysis of its dumps against the true registers."""
import re
import stat

import pytest

import support


@pytest.mark.long
def test_real_crashes(tmp_path):
    shares = []
    for case in ("yasm-size", "gxl2gv-noid", "dash-div-overflow"):
        command = support.crash_case(case, tmp_path / case)
        dump = support.record(tmp_path / f"{case}.dump", command, "--backend", "step", "--truth",
                              tmp_path / f"{case}.truth",
                              "--start-at", "__libc_start_main", cwd=tmp_path / case)
        assert support.score(dump)["gaps"] == 0
        figures = support.score(dump, "--last", 10000)
        assert figures["instructions"] == 10000 and figures["uses"]["wrong"] < 0.5
        shares.append(figures["uses"]["correct"])
    assert sum(shares) / len(shares) >= 70
    answers = support.debug(tmp_path / "yasm-size.dump", "reverse-stepi", "reverse-finish", "reverse-next",
                            "bt")
    assert "No more" not in "".join(answers) and "__libc_start" in answers[3]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("case", ["returned", "smash", "null_call", "unknown", "signals"])
def test_small_crashes(stepped, case, level):
    figures = support.score(stepped(case, level))
    assert figures["gaps"] == 0 and figures["wrong_stacks"] == 0


def test_whole_process(compiled, tmp_path):
    dump = support.record(tmp_path / "a.dump", [compiled("crashes.c", "-O2", "-static"), "returned"],
                          "--backend", "step",
                          "--truth", tmp_path / "a.truth")
    assert support.trace(dump)[0]["event"] == "thread start"
    assert support.score(dump)["uses"]["correct"] > 85
    assert stat.S_IMODE(dump.stat().st_mode) == 0o600


def test_threads(compiled, tmp_path):
    dump = support.record(tmp_path / "a.dump", [compiled("race.c", "-O2"), "chaos", "300"], "--backend",
                          "step",
                          "--start-at", "main", "--truth", tmp_path / "a.truth")
    threads = support.info(dump)["threads"]
    assert len(threads) == 3 and any(thread["exited"] for thread in threads)
    assert support.score(dump)["uses"]["correct"] > 50


@pytest.mark.long
def test_ring_wraps(tmp_path):
    dump = support.record(tmp_path / "a.dump", ["dash", "-c", "while :; do :; done"], "--backend", "step",
                          "--buffer", "4K",
                          "--start-after", "0.2", "--max-steps", "250000", "--truth", tmp_path / "a.truth")
    assert 5000 < support.score(dump)["instructions"] < 240000


def test_start_after_system_calls(compiled, tmp_path):
    dump = support.record(tmp_path / "a.dump", [compiled("crashes.c", "-O2", "-static"), "returned"],
                          "--backend", "step",
                          "--start-after-syscalls", "3", "--truth", tmp_path / "a.truth")
    assert support.score(dump)["gaps"] == 0 and not support.info(dump)["threads"][0]["started_in_window"]


def test_trace_names_functions_and_lines(stepped):
    listing = support.reverse("trace", stepped("returned")).stdout
    assert re.search(rf"^reset_name at .*crashes.c:{support.line_of('crashes.c', 'culprit: returned')}$",
                     listing, re.MULTILINE)
    lines = support.trace(stepped("returned"), "--last", "5")
    assert [line["pos"] for line in lines] == [-5, -4, -3, -2, -1]
    values = [value for line in lines for value in line["reads"].values()]
    assert values and all(re.fullmatch("0x[0-9a-f?]{16}", value) for value in values)


def test_trust_exact_hides_inferred_values(stepped):
    shown, hidden = (support.trace(stepped("signals"), *flags) for flags in ([], ["--trust", "exact"]))
    assert any(line.get("inferred") for line in shown) and not any(line.get("inferred") for line in hidden)
    assert support.info(stepped("signals"), "--trust", "exact")["uses"]["inferred"] == 0
