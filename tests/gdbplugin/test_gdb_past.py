"""The `past` commands, and past values against those of a live run."""
import json
import re

import pytest

import support
from support import debug

SOURCE = "stepping/ledger.c"
# What is printed at each stop in these functions.
PRINTED = {"price": ["id", "ledger.count"],
           "add": ["id", "into->count", "ledger.total"],
           "tally": ["entry->id", "entry->amount", "entry->label[0]", "into->total", "into->buckets[1]",
                     "into->count"]}
SURVEY = f"""
import json
def show(expression):
    try:
        return int(gdb.parse_and_eval(expression))
    except gdb.error:
        return None
def survey(move):
    stops = []
    while gdb.execute(move, to_string=True) is not None and gdb.selected_frame().name() in {PRINTED}:
        stops.append([show(expression) for expression in {PRINTED}[gdb.selected_frame().name()]])
    print("stops:", json.dumps(stops))
"""


def at(mark):
    return f"ledger.c:{support.line_of(SOURCE, mark)}"


@pytest.fixture(scope="module")
def recorded(compiled, tmp_path_factory):
    dumps = {}

    def record(level="-O0"):
        if level not in dumps:
            dumps[level] = support.record(tmp_path_factory.mktemp("ledger") / "a.dump",
                                          [compiled(SOURCE, level)],
                                          "--backend", "step", "--start-at", "main")
        return dumps[level]
    return record


def rows(answer):
    """Each as its position and the rest."""
    return [(int(position), text) for position,
            text in re.findall(r"^ *(-\d+)  thread \d+  (.*)", answer, re.M)]


def plain(text):
    return re.sub(r" \(inferred\)|  \[address inferred\]|~", "", text)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.long_with_current_gdb
def test_print_agrees_with_a_live_run(each_gdb, compiled, recorded, level, tmp_path):
    (tmp_path / "survey.py").write_text(SURVEY)
    setup = [f"source {tmp_path / 'survey.py'}",
             *(f"break {at(mark)}" for mark in ("price", "count", "total"))]

    def stops(answer):
        return json.loads(answer.rpartition("stops:")[2])
    gdb = support.CURRENT_GDB if each_gdb == "current" else "gdb"
    live = stops(support.dialogue([gdb, compiled(SOURCE, level)],
                                  [*setup, "starti", "python survey('continue')"])[-1])
    answers = debug(recorded(level), *setup, "python survey('reverse-continue')", "set past trust exact",
                    "python survey('continue')")
    inferred, exact = stops(answers[-3])[::-1], stops(answers[-1])
    assert len(live) == len(inferred) == len(exact) == 90
    pairs = [[pair for stop in zip(live, past) for pair in zip(*stop) if pair[0] is not None]
             for past in (inferred, exact)]
    assert [[pair for pair in each if pair[1] not in (None, pair[0])] for each in pairs] == [[], []]
    assert sum(past is not None for _, past in pairs[0]) > 0.7 * len(pairs[0])


def test_when_goto_and_bookmark(each_gdb, recorded):
    steps = support.trace(recorded())
    answers = debug(recorded(), "past when", "past goto -100", "print/x $pc", "past bookmark here",
                    "past goto start",
                    "past when", "past goto here", "past when", "past bookmark", "past goto end",
                    "past goto 5",
                    "past goto nowhere", "past bookmark 12", "complete past goto h", "help past")
    assert f"Position 0, in a window from {steps[0]['pos']} to 0" in answers[0]
    assert answers[2].split()[-1] == steps[-100]["pc"]
    assert f"Position {steps[0]['pos']}," in answers[5] and re.search("Position -100,.*bookmark here",
                                                                      answers[7])
    assert answers[8].split() == ["-100", "here"] and at("crash") in answers[9]
    assert "outside the window" in answers[10] and "start, end, here" in answers[11]
    assert "a word" in answers[12]
    assert answers[13].strip() == "past goto here"
    assert all(f"past {name} --" in answers[14] for name in ("calls", "writes", "last", "origin", "why"))


def test_breakpoints_and_watchpoints_hold_after_goto(each_gdb, recorded):
    answers = debug(recorded(), "watch ledger.count", f"break {at('total')}", "reverse-continue",
                    "reverse-continue",
                    "past bookmark second", "past goto end", "past goto second", "continue",
                    "print entry->id",
                    "delete 2", "past last ledger.count", "past last", "reverse-continue")
    assert answers[8].split()[-1] == "1"
    assert "Old value = 28\nNew value = 27" in answers[12]


def test_writes(each_gdb, recorded):
    answers = debug(recorded(), "past writes ledger.count", "past writes ledger", "past writes -all ledger",
                    "past writes 1 + 2", "past writes no_such")
    assert [plain(text) for _, text in rows(answers[0])][1:] == [
        f"{count} -> {count + 1}  in add at {at('count')}" for count in range(1, 30)]
    assert len(rows(answers[1])) == 50 and "-all" in answers[1] and len(rows(answers[2])) == 120
    assert plain(rows(answers[1])[-1][1]).startswith(".buckets[1] 21 -> 24  in tally")
    assert "neither in memory nor" in answers[3] and "No symbol" in answers[4]


@pytest.mark.long_with_current_gdb
def test_writes_to_a_local_keep_to_its_frame(each_gdb, recorded):
    answers = debug(recorded(), "past writes by", "past last by", "past last")
    assert len(rows(answers[0])) == 1 and "divide" in answers[1] and "since its frame began" in answers[2]


@pytest.mark.long_with_current_gdb
def test_last_repeats_on_enter_beyond_the_expression_s_scope(each_gdb, recorded):
    typed = "up\npast last seventh->amount\n\nbt\nquit\ny\n"
    shown = support.reverse("gdb", recorded(), "-nx", "-ex", "set editing on", "-ex",
                            "set interactive-mode on", input=typed)
    first, second = rows(re.sub(r"\[.*?\] \(gdb\) ", "", shown.stdout))
    assert f"in add at {at('amount')}" in first[1] and second[0] < first[0] and "add at" in second[1]


def test_last_follows_a_register_variable(recorded):
    answers = debug(recorded("-O2"), "past last $rsi", "past goto end", "past origin by")
    assert at("divide") in answers[0] and at("price") in answers[2]


@pytest.mark.long_with_current_gdb
def test_calls(each_gdb, recorded):
    answers = debug(recorded(), "past calls price", "past calls -all", "past calls -all -runtime",
                    "past calls no_such")
    assert [plain(text) for _, text in rows(answers[0])][-2:] == ["price(id=29) = 638", "price(id=30) = 690"]
    assert re.search(r"  add\(into=.*, id=3\)\n.*    calloc\(.*\n.*    price\(id=3\) = -12",
                     plain(answers[1]))
    assert "_int_malloc" not in answers[1] and len(rows(answers[2])) > len(rows(answers[1])) > 120
    assert "No call of no_such" in answers[3]


@pytest.mark.long_with_current_gdb
def test_origin(each_gdb, recorded):
    (answer,) = debug(recorded(), "past origin by")
    lines = re.findall(r"ledger.c:\d+", answer)
    assert lines.index(at("divide")) < lines.index(at("amount")) < lines.index(at("price"))


@pytest.mark.long_with_current_gdb
def test_explain_marks_the_culprit(each_gdb, stepped):
    dump = stepped("returned", "-O0")
    answers = debug(dump, "past explain", "past goto culprit")
    assert support.reverse("explain", dump).stdout.partition("To look")[0].strip() in answers[0]
    assert "reset_name" in answers[1]


def test_why_agrees_with_the_trace(each_gdb, stepped):
    dump = stepped("signals")
    steps = [step for step in support.trace(dump) if step.get("reads")
             and "?" not in "".join(step["reads"].values())]
    inferred = next(step for step in steps if step.get("inferred"))
    exact = next(step for step in steps if not step.get("inferred"))
    answers = debug(dump, f"past goto {inferred['pos']}", f"past why ${inferred['inferred'][0]}",
                    f"past goto {exact['pos']}", f"past why ${next(iter(exact['reads']))}", "show past trust")
    assert re.search("It is inferred.*\n  - .*(position|memory)", answers[1]) and "It is exact" in answers[3]
    assert "inferred values are shown" in answers[4]


@pytest.mark.long_with_current_gdb
def test_why_of_an_unknown_value(each_gdb, stepped):
    answers = debug(stepped("unknown", "-O0"), "past last pair.lost", "past why pair.lost", "print pair.lost",
                    "print pair")
    assert "<unavailable> -> 5" in answers[0] and "is unknown" in answers[1]
    assert all(re.search("unavailable|Cannot access memory", answer) for answer in answers[2:])


def test_plain_gdb_switches_to_the_past_for_a_question(recorded):
    launcher = ["gdb", "-ix", support.BUILD / "gdbplugin/reverse-gdb.py",
                support.info(recorded())["program"], recorded()]
    assert at("amount") in support.dialogue(launcher, ["up", "past writes seventh->amount"])[1]
