"""Dialogues with a real GDB."""
import re

import pytest

import hardware
import support
from support import debug

LEVELS = pytest.mark.parametrize("level", ["-O0", "-O2"])
PLUGIN = support.BUILD / "gdbplugin/reverse-gdb.py"


def plain_gdb(dump, *commands):
    return support.dialogue(["gdb", "-ix", PLUGIN, support.info(dump)["program"], dump], commands)


def at(mark):
    return f"crashes.c:{support.line_of('crashes.c', mark)}"


@LEVELS
def test_watchpoint_finds_a_function_that_has_returned(stepped, level):
    answers = debug(stepped("returned", level), "watch config.name", "reverse-continue", "bt",
                    "print config.name",
                    "continue", "continue", "bt")
    assert re.search(rf"#0 .*reset_name.*{at('culprit: returned')}\n#1 .*returned.*\n#2 .*main", answers[2])
    assert '"default"' in answers[3]
    assert "New value = 0x0" in answers[4]
    assert support.is_at_edge(answers[5]) and at("crash: returned") in answers[6]


@LEVELS
def test_backtrace_before_the_stack_was_smashed(stepped, level):
    answers = debug(stepped("smash", level), "bt", "break parse_header", "reverse-continue", "bt")
    assert "#1  0x4141414141414141" in answers[0] and "smash" not in answers[0]
    assert re.search(r"#0 .*parse_header.*\n#1 .*smash.*\n#2 .*main", answers[3])


@LEVELS
def test_null_call_steps_back_into_its_caller(stepped, level):
    answers = debug(stepped("null_call", level), "print $pc", "reverse-stepi", "bt")
    assert answers[0].strip().endswith("0x0")
    assert re.search(rf"#0 .*null_call.*{at('crash: null_call')}\n#1 .*main", answers[2])


@LEVELS
def test_unknown_is_never_a_number(stepped, level):
    answers = debug(stepped("unknown", level), "print pair", f"break {at('overwrite')}", "reverse-continue",
                    "print pair.lost",
                    "print pair", "x/gx &pair.lost", "print pair.lost + 1", "info registers r11")
    assert "kept = 11, lost = 5" in answers[0]
    assert answers[3].strip() == "$2 = <unavailable>"
    assert "{kept = 11, lost = <unavailable>}" in answers[4]
    assert "<unavailable>" in answers[5] and "not available" in answers[6]


@LEVELS
def test_line_commands(stepped, level):
    answers = debug(stepped("returned", level), "reverse-finish", "reverse-next", "reverse-next", "frame",
                    "next", "frame",
                    "continue", "break busy", "reverse-continue", "print count", "finish")
    assert "returned" in answers[3] and "returned" in answers[5] and answers[3] != answers[5]
    assert answers[9].strip().endswith("= 200")
    assert "Value returned is $2 = 200" in answers[10]


def test_thread_local_variables_have_a_past(stepped):
    answers = debug(stepped("returned", "-O0"), "print per_thread", "break reset_name", "reverse-continue",
                    "print per_thread",
                    "print errno")
    assert [answers[i].split()[-1] for i in (0, 3, 4)] == ["42", "41", "33"]


def test_signal_handlers_and_longjmp(compiled, tmp_path):
    dump = support.record(tmp_path / "a.dump", [compiled("crashes.c", "-O0"), "signals"], "--backend",
                          "translate")
    answers = debug(dump, f"break {at('handler')}", "reverse-continue", "print signal", "reverse-continue",
                    "print signal", "bt")
    assert [answers[i].split()[-1] for i in (2, 4)] == ["12", "10"]
    assert re.search(rf"<signal handler called>.*signals.*{at('raise')}", answers[5], re.DOTALL)


@LEVELS
def test_plain_gdb_switches_to_the_past(stepped, level):
    answers = plain_gdb(stepped("returned", level), "bt", "reverse-finish", "reverse-step", "bt")
    assert re.match(r"#0 .*first_letter", answers[0])
    assert re.search(r"^#\d .*returned", answers[3], re.M) and "first_letter" not in answers[3]


@pytest.mark.parametrize("watched", ["config.name", "-location config.name"])
def test_plain_gdb_keeps_a_watchpoint_set_on_the_core(stepped, watched):
    answers = plain_gdb(stepped("returned", "-O0"), f"watch {watched}", "reverse-continue", "bt")
    assert "Hardware watchpoint" in answers[1] and re.match(r"#0 .*reset_name", answers[2])


def test_plugin_leaves_a_live_program_alone(compiled):
    answers = support.dialogue(["gdb", "-ix", PLUGIN, compiled("crashes.c", "-O0")], [
        "break reset_name", "run returned", "record", "next", "reverse-next", "show user hook-next",
        "python print(gdb.prompt_hook)"])
    assert "reset_name" in answers[4] and "reverse-hook" not in answers[5] and answers[6].strip() == "None"


def test_plain_core_gets_a_past(stepped, tmp_path):
    dump = stepped("returned")
    launcher = ["gdb", "-ix", PLUGIN, support.info(dump)["program"],
                hardware.plain_core(dump, tmp_path / "core")]
    answers = support.dialogue(launcher, ["reverse-stepi", "past when"])
    assert "No more" not in answers[0] and "-1" in answers[1]


def test_bare_server_hides_inferred_values(stepped):
    dump = stepped("signals")
    step = next(line for line in support.trace(dump)
                if line.get("inferred") and "?" not in "".join(line["reads"].values()))
    name = step["inferred"][0]

    def read(*flags):
        return support.dialogue(["gdb", support.info(dump)["program"]], [
            f"target remote | {support.REVERSE} serve {dump} {' '.join(flags)}",
            f"monitor goto {step['pos']}",
            "maint flush register-cache", f"print/z ${name}", "set var $rax = 1"])
    assert "<unavailable>" in read()[3]
    assert step["reads"][name] in read("--trust", "inferred")[3]
    assert "Could not write" in read()[4]


def test_prompt_says_whether_inferred_values_are_shown(stepped):
    typed = "reverse-stepi\nset past trust exact\nquit\ny\n"
    output = support.reverse("gdb", stepped("returned"), "-nx", input=typed).stdout
    assert re.findall(r"\[(.*?)\] \(gdb\)", output)[:3] == ["0, with inferred", "-1, with inferred",
                                                            "-1, exact only"]


def test_names_are_never_parsed(stepped, tmp_path):
    dump = tmp_path / "it's a \"$(touch made)\";\n.dump"
    dump.write_bytes(stepped("returned").read_bytes())
    assert "first_letter" in debug(dump, "bt", cwd=tmp_path)[0]
    assert not (tmp_path / "made").exists()


def test_demo_shows_the_cause(tmp_path):
    support.run("gcc", "-g", "-O2", "-o", tmp_path / "bank", support.ROOT / "examples" / "bank.c")
    dump = support.record(tmp_path / "a.dump", [tmp_path / "bank"], "--backend", "step", "--start-at", "main")
    shown = support.reverse("gdb", dump, "-nx", "-batch", "-x", support.ROOT / "examples" / "bank.gdb").stdout
    assert re.search(r"\(gdb\) backtrace\n#0 .*rename_customer.*\n#1 .*main", shown)


def test_walk_through_is_true(each_gdb, tmp_path):
    page = (support.ROOT / "examples" / "bank.md").read_text()
    exchanges = re.findall(r"^    \(gdb\) (.*)\n((?:    (?!\(gdb\)).*\n)*)", page, re.M)
    support.run("gcc", "-g", "-O2", "-o", tmp_path / "bank", support.ROOT / "examples" / "bank.c")
    dump = support.record(tmp_path / "a.dump", [tmp_path / "bank"], "--values", "loads")
    assert len(exchanges) == page.count("(gdb)") > 5
    for (command, shown), answer in zip(exchanges, debug(dump, *(command for command, _ in exchanges))):
        pattern = ".*".join(re.escape(part.strip()) for part in " ".join(shown.split()).split("..."))
        assert re.search(pattern, " ".join(answer.split())), (command, answer)


def test_access_watchpoint(stepped):
    answers = debug(stepped("unknown", "-O0"), "awatch pair.lost", "reverse-continue", "bt")
    assert "access (read/write) watchpoint" in answers[1] and "unknown" in answers[2]
