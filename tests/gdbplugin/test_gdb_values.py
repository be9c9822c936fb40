"""What GDB shows of results, bit-fields and inferred values."""
import json
import re

import pytest

import support
from support import debug

SOURCE = "stepping/results.c"
NOTE = "`past why EXPRESSION`"
RESULTS = {"whole": "25", "twice": "7.5", "extended": "12.75", "turned": "5 + 2i",
           "mixed": "{tag = 102 'f', share = 1.25}", "large": "{parts = {5, 6, 7, 8}}"}


def at(mark):
    return f"results.c:{support.line_of(SOURCE, mark)}"


@pytest.fixture(scope="module")
def recorded(compiled, tmp_path_factory):
    dumps = {}

    def record(values="all", level="-O0"):
        if (values, level) not in dumps:
            dumps[values, level] = support.record(
                tmp_path_factory.mktemp("results") / "a.dump",
                [compiled(SOURCE, level, "-static"), "5", *["erase"] * (values == "none")],
                "--backend", "translate", "--values", values)
        return dumps[values, level]
    return record


def finish_each(dump, *first):
    commands = [command for name in RESULTS for command in (f"tbreak {name}", "continue", "finish")]
    answers = debug(dump, *first, "break main", "reverse-continue", *commands, "show values")
    shown = [re.search(r"Value returned is (?:\$\d+ = )?(.*)", answer)[1] for answer in answers[-17:-1:3]]
    return dict(zip(RESULTS, shown)), answers[-1]


def test_finish_shows_known_results(recorded):
    assert finish_each(recorded())[0] == RESULTS


def test_finish_makes_up_no_result(each_gdb, recorded):
    shown, history = finish_each(recorded("none"), "set past trust exact")
    assert shown["whole"] == shown["twice"] == shown["extended"] == "<unavailable>" and not history.strip()
    for name, text in shown.items():
        assert re.fullmatch(".+".join(map(re.escape, text.split("<unavailable>"))), RESULTS[name])


def test_finish_passes_deeper_returns(recorded):
    answers = debug(recorded("none"), "set past trust exact", "break main", "reverse-continue",
                    "break factorial", "continue", "continue 2", "delete", "finish", "bt")
    assert "Value returned is <unavailable>" in answers[-2] and \
        len(re.findall(r"^#\d.* factorial", answers[-1], re.M)) == 2


def test_finish_under_mi(recorded):
    commands = ["set past trust exact", "break whole", "break main", "reverse-continue", "reverse-continue",
                "reverse-continue", "continue"]
    arguments = [word for command in commands for word in ("-ex", command)]
    output = support.reverse("gdb", recorded("none"), "-nx", "-i=mi", *arguments,
                             input="-exec-finish\n").stdout
    assert "Value returned is <unavailable>" in output and "return-value" not in output
    assert 'func="main"' in re.findall(r"^\*stopped.*", output, re.M)[-1]


def test_calls_show_every_class(recorded):
    listed = debug(recorded(), "past calls -all")[0].replace("~", "")
    assert "extended(seed=5, factor=2.5, offset=0.25) = " + RESULTS["extended"] in listed
    assert all(f"(seed=5) = {RESULTS[name]}" in listed for name in RESULTS if name != "extended")
    assert "optimised" not in debug(recorded("none"), "past calls -all")[0]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_bit_fields(recorded, level):
    answers = debug(recorded("all", level), "past writes flags.level", "past writes flags.mode",
                    "past writes (&flags)->wide", "past origin flags.level", "past last flags.level",
                    "past writes into->done")
    changes = [re.findall(r"(\S+) -> (\S+) .*at (results.c:\d+)", answer.replace(" (inferred)", ""))
               for answer in answers]
    assert changes[0] == [("0", "-5", at("level")), ("-5", "-5", at("level"))]
    assert changes[1] == [("0", "5", at("mode")), ("5", "2", at("mode"))]
    assert [new for _, new, _ in changes[2]] == [str(0x1234567890)] * 2
    assert at("level") in answers[3].splitlines()[1] and "set_others" not in answers[3]
    assert changes[4] == changes[0][1:]
    assert [change[:2] for change in changes[5]] == [("false", "true"), ("true", "true")]


def test_bit_fields_are_solved_and_assumed(recorded):
    answers = debug(recorded("none"), f"break {at('last')}", "reverse-continue", "past solve flags.level",
                    "past assume flags.mode == 5", "print flags.mode", "past assume flags.level == 16")
    if "without Z3" in answers[2]:
        pytest.skip("this build has no solver")
    assert "flags.level = -5" in answers[2] and "= 5" in answers[4] and "No solution" in answers[5]


def test_python_has_long_doubles_and_bit_fields(recorded):
    found = json.loads(support.python("""
import json, reverse, sys
history = reverse.open(sys.argv[1])
call = next(history.calls("extended"))
level = history.at(0).variable("flags.level")
print(json.dumps([[float(argument) for argument in call.args], call.result.value, level.bit_size,
                  [[write.old, write.new] for write in history.writes_to(level)],
                  next(level.origin()).frame.function]))
""", recorded()).stdout)
    assert found == [[5, 2.5, 0.25], 12.75, 5, [[0, -5], [-5, -5]], "set_level"]


def test_note_follows_just_the_inferred_values(each_gdb, compiled, tmp_path):
    """A command has shown one if it shows something else once they are hidden."""
    dump = support.record(tmp_path / "a.dump", [compiled("stepping/ledger.c", "-O0")],
                          "--backend", "translate", "--values", "none")
    shows = ["print *entry", "print entry->id + 1", "print ledger", "print ledger.count", "print $rbx",
             "print $rsp", "info args", "frame", "x/2gx into", "print 1"]
    stop = ["reverse-continue", *shows, "set past trust exact", *shows, "set past trust inferred"]
    answers = debug(dump, "break tally", *stop * 3, marks=True)[1:]
    verdicts = []
    for first in range(0, len(answers), len(stop)):
        texts = [re.sub(r"\$\d+ = |\[Shown.*\n", "", answer) for answer in answers[first:]]
        for index, command in enumerate(shows, 1):
            verdicts.append(texts[index] != texts[index + len(shows) + 1])
            is_shown = "Cannot access" not in texts[index] and "unavailable>" != texts[index].strip()[-12:]
            assert verdicts[-1] == (NOTE in answers[first + index]) or not is_shown, (command, texts[index])
            assert NOTE not in answers[first + index + len(shows) + 1]
        assert (NOTE in answers[first]) == (NOTE in answers[first + 1 + shows.index("frame")])
    assert set(verdicts) == {False, True}


def test_unknown_register_of_a_caller_is_not_optimised_out(compiled, tmp_path):
    dump = support.record(tmp_path / "a.dump", [compiled("stepping/barrier.c", "-O2", "-static")],
                          "--backend", "translate", "--values", "none")
    answers = debug(dump, "set past trust exact", "break marker", "reverse-continue", "bt", "up 2",
                    "print seed", "past why seed")
    for answer in answers[3:6]:
        assert "<unavailable>" in answer or "not optimised out: seed" in answer
    assert "seed is unknown" in answers[6]


def test_note_ignores_what_gdb_only_reads(compiled, tmp_path):
    dump = support.record(tmp_path / "a.dump", [compiled("stepping/padded.c", "-static")],
                          "--backend", "translate", "--values", "none")
    noted = {"reverse-continue": False, "print padded": False, "print label": False, "x/8bx &padded": True,
             "print text": True, "print padded.number + untouched": True}
    if support.gdb_version() == 13:  # Later ones unwind beyond main, where the stack is inferred.
        noted["bt"] = False
    answers = debug(dump, "break marker", *noted, marks=True)[1:]
    assert {command: NOTE in answer for command, answer in zip(noted, answers)} == noted, answers
