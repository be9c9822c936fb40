"""reverse explain and export, on programs with one marked bug and on real crashes."""
import ctypes
import json
import re
import shlex
import shutil
import struct

import pytest

import bugs
import support
from bugs import explain

# Every cause lies within this, and the rest of a window is slow to analyse. The benchmark takes all.
RECENT = ("--last", 200000)
# GCC folds this program's `return NULL` into a conditional move on another line.
NO_CODE_ON_THE_MARKED_LINE = {"null_lookup"}


@pytest.fixture(scope="module")
def bug_dump(compiled, tmp_path_factory):
    dumps = {}

    def dump_of(name, values="loads"):
        if (name, values) not in dumps:
            source = next(source for source in bugs.SOURCES if source.stem == name)
            dumps[name, values] = bugs.record(source, compiled(f"bugs/{source.name}", "-O2", "-w"),
                                              tmp_path_factory.mktemp("dump") / "crash.dump", "--values",
                                              values)
        return dumps[name, values]
    return dump_of


def topics(explanation):
    return [remark["topic"] for remark in explanation["remarks"]]


@pytest.mark.parametrize("values", ["loads", "none"])
@pytest.mark.parametrize("source", bugs.SOURCES, ids=lambda source: source.stem)
def test_marked_line_is_the_first_culprit(bug_dump, source, values):
    explanation = explain(bug_dump(source.stem, values), *RECENT)
    assert explanation["kind"] in bugs.kinds(source)
    assert "damage" not in topics(explanation)
    if source.stem in NO_CODE_ON_THE_MARKED_LINE:
        assert explanation["culprits"][0]["stack"][0]["function"] == "find_codec"
    else:
        assert bugs.rank(source, explanation) == 1
    positions = [step["pos"] for step in explanation["steps"]]
    assert positions == sorted(positions) and explanation["steps"][-1] == explanation["failure"]


def names(note):
    return " ".join([note["text"], *(frame["function"] or "" for frame in note["stack"])])


# What the leading culprits name, in their text or stack.
REAL_CASES = {
    "yasm-size": ("null-pointer", ["0 is set, and returned by yasm"]),
    "gxl2gv-noid": ("heap-overflow", ["reads 8 bytes before a block"]),
    "dash-div-overflow": ("division", ["negq", "strtoimax"]),
    "perl-sort-undef": ("wild-pointer", ["Perl_av_undef"]),
    "lua51-setfenv": ("null-pointer",
                      ["0 is set, and returned by lua_touserdata", "is stored to", "lua_setfenv"]),
    "python-call-null": ("bad-jump", ["PyLong_AsUnsignedLong"]),
    "python-double-free": ("double-free", ["freed again later", "frees the block again"]),
    "jq-ascii-raw-uaf": ("use-after-free", ["jv_dumpf", "jv_free", "writes at offset 0"]),
    "cmake-uncaught-stoi": ("exception", ["strtol"]),
    "python-threads-segv": ("unmapped", ["munmap"]),
    "python-mmap-sigbus": ("bus-error", ["ftruncate"]),
    "ninja-self-include": ("stack-exhaustion", ["in a cycle of"]),
}
# From 2.7.2 on, Expat puts a size before each of its blocks, so that this reads within what malloc gave.
if hasattr(ctypes.CDLL("libexpat.so.1"), "XML_SetAllocTrackerMaximumAmplification"):
    REAL_CASES["gxl2gv-noid"] = ("null-pointer", ["is loaded from"])


def explain_case(case, folder):
    command = support.crash_case(case, folder)
    if support.run(*command, status=None, cwd=folder).returncode >= 0:
        pytest.skip(f"this version of {command[0]} does not crash")
    return explain(support.record(folder / "crash.dump", command, "--backend", "translate", cwd=folder),
                   *RECENT)


@pytest.mark.parametrize("case", REAL_CASES)
def test_real_crash(case, tmp_path):
    explanation = explain_case(case, tmp_path)
    kind, causes = REAL_CASES[case]
    assert explanation["kind"] == kind and "damage" not in topics(explanation)
    assert len(explanation["culprits"]) >= len(causes)
    for cause, culprit in zip(causes, explanation["culprits"]):
        assert cause in names(culprit)


def test_crash_handler_is_looked_behind(tmp_path):
    explanation = explain_case("ruby-fiddle", tmp_path)
    assert explanation["failure"]["text"].startswith("SIGSEGV: a read of 0x8 in strlen")


def test_report_fits_a_screen_and_its_command_opens_gdb_at_the_cause(bug_dump, tmp_path):
    dump = shutil.copy(bug_dump("null_reset"), tmp_path / "it's a $dump")
    report = support.reverse("explain", dump).stdout
    assert len(report.splitlines()) <= 40
    assert "in shut_down" in report.split("Likeliest cause")[1].splitlines()[2]
    command = report.split("To look: reverse")[1].strip()
    backtrace = support.run("bash", "-c",
                            f"{shlex.quote(str(support.REVERSE))} {command} -nx -batch -ex bt").stdout
    assert re.search(r"#0 .*shut_down", backtrace)


def test_gdb_and_python_give_the_same_report(bug_dump):
    report = support.reverse("explain", bug_dump("double_free")).stdout.split("\nTo look")[0]
    assert report in support.debug(bug_dump("double_free"), "past explain")[0] + "\n"
    script = "import reverse, sys; found = reverse.open(sys.argv[1]).explain(); " \
        "print(found, found.kind, found.culprits[0].stack[0].function, sep='')"
    assert support.python(script, bug_dump("double_free")).stdout == report + "double-freeparse\n"


def test_heap_story(bug_dump):
    texts = [step["text"] for step in explain(bug_dump("reused_block"))["steps"]]
    assert texts[0].startswith("malloc allocates a block of 40 bytes") and texts[2].startswith("free frees")
    assert texts[1].endswith("is stored to waiting")


def test_input_is_named_only_where_there_is_some(bug_dump):
    assert topics(explain(bug_dump("input_index"))) == ["input"]
    assert topics(explain(bug_dump("division"))) == []


def test_the_race_that_feeds_the_failure_comes_first(bug_dump):
    remark = explain(bug_dump("race"))["remarks"][0]
    assert "feeds the failure" in remark["text"] and " current " in remark["text"]
    assert "race" not in topics(explain(bug_dump("deadlock")))


def test_locks_taken_before_the_window_keep_their_stacks(bug_dump):
    takings = explain(bug_dump("old_lock"), *RECENT)["culprits"][:2]
    assert all(taking["older"] for taking in takings)
    assert {tuple(frame["function"] for frame in taking["stack"][:2]) for taking in takings} == {
        ("begin", "main"), ("begin", "rotate_journal")}


def test_cause_older_than_the_window_is_said_to_be(bug_dump):
    report = support.reverse("explain", bug_dump("null_reset"), "--last", 1000).stdout
    assert "older than the recording" in report and "Likeliest cause" not in report


@pytest.mark.parametrize("values, command", [
    ("loads", ["perl", "-e", 'my %h; $h{$_} .= "x" x $_ for 1 .. 300; delete $h{$_} for 1 .. 200']),
    ("loads", ["zstd", "-T2", "-B512K", "-1", "-q", "-o", "packed", "/usr/bin/perl"]),
    ("none", ["cmake", "--version"])], ids=["masked stores", "threads", "inferred addresses"])
def test_sound_programs_are_not_accused(values, command, tmp_path):
    explanation = explain(support.record(tmp_path / "exit.dump", command, "--on-exit", "--values", values,
                                         cwd=tmp_path), "--last", 1000000)
    assert (explanation["kind"], explanation["culprits"]) == ("none", [])
    assert not {"heap", "damage"} & set(topics(explanation))


@pytest.mark.parametrize("loop, certainty", [("1 while !$done", "suspect"), ("$i++ while $i < 1e15", "none")])
def test_a_loop_is_accused_only_if_it_comes_no_nearer_to_its_end(loop, certainty, tmp_path):
    dump = support.record(tmp_path / "a.dump", ["perl", "-e", f"alarm 1; {loop}"], "--on-exit",
                          "--history", "off")
    explanation = explain(dump, *RECENT)
    assert (explanation["kind"], explanation["certainty"]) == ("spin", certainty)


def test_abort_whose_call_is_older_than_the_window(bug_dump):
    explanation = explain(bug_dump("assertion"), "--last", 100)
    assert (explanation["kind"], explanation["culprits"]) == ("assertion", [])
    assert "older than the recording" in explanation["failure"]["text"]


def test_stripped_program(compiled, tmp_path):
    program = compiled("bugs/use_after_free.c", "-O2", "-w")
    support.run("strip", program, "-o", tmp_path / "stripped")
    culprit = explain(support.record(tmp_path / "crash.dump", [tmp_path / "stripped"]))["culprits"][0]
    assert culprit["text"].startswith("free frees") and culprit["stack"][0]["file"] is None
    assert support.run("addr2line", "-fe", program, culprit["offset"]).stdout.startswith("evict\n")


def flip_bit(dump, address, bit):
    content = bytearray(dump.read_bytes())
    table, count = struct.unpack_from("<Q", content, 32)[0], struct.unpack_from("<H", content, 56)[0]
    for kind, _, offset, start, _, size in (struct.unpack_from("<IIQQQQ", content, table + 56 * i)
                                            for i in range(count)):
        if kind == 1 and start <= address < start + size:
            content[offset + address - start] ^= 1 << bit
    dump.write_bytes(content)


def test_flipped_bit_is_noticed(bug_dump, tmp_path):
    dump = shutil.copy(bug_dump("field_overrun"), tmp_path / "flipped.dump")
    script = "import reverse, sys; print(reverse.open(sys.argv[1]).at(0).variable('commands[2].run').address)"
    flip_bit(dump, int(support.python(script, dump).stdout) + 1, 3)
    [remark] = [remark for remark in explain(dump)["remarks"] if remark["topic"] == "damage"]
    assert "commands+65" in remark["text"] and "one bit" in remark["text"]


@pytest.fixture(scope="module")
def fleet(compiled):
    return compiled("fleet.c", "-O2")


def test_redacting_leaves_out_memory(fleet, tmp_path):
    dump = support.record(tmp_path / "crash.dump", [fleet, "secret", "hunter22"])

    def outputs(*flags):
        support.reverse("explain", dump, "--html", tmp_path / "page.html", *flags)
        support.reverse("export", dump, "--perfetto", tmp_path / "calls.json", *flags)
        return [support.reverse("explain", dump, *flags).stdout, json.dumps(explain(dump, *flags)),
                (tmp_path / "page.html").read_text(), (tmp_path / "calls.json").read_text()]
    secret = "hunter22|" + b"hunter22"[::-1].hex()
    assert all(re.search(secret, output) for output in outputs()[:3])
    assert not any(re.search(secret + "|0x[0-9a-f]{9}", output) for output in outputs("--redact"))


def test_page_shows_text_as_text(fleet, tmp_path):
    dump = support.record(tmp_path / "<b>.dump", [fleet, "hostile"])
    assert "(1)>\\x1b[2J\\xff` fails" in support.reverse("explain", dump).stdout
    support.reverse("explain", dump, "--html", tmp_path / "page.html")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    page = support.run("chromium", "--headless", "--no-sandbox", "--disable-gpu",
                       "--disable-background-networking",
                       f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", tmp_path / "page.html").stdout
    assert "&lt;img src=x onerror=alert(1)&gt;\\x1b[2J" in page and "__assert_fail(" in page
    assert not re.search("<(img|script|link|b)[ >]", page) and "<rect" in page and "<mark>" in page


def test_output_never_replaces_a_dump(bug_dump):
    dump = bug_dump("division")
    assert "left alone" in support.reverse("explain", dump, "--html", dump, status=1).stderr
    assert explain(dump)["kind"] == "division"


def test_perfetto_slices_nest(bug_dump, tmp_path):
    support.reverse("export", bug_dump("division"), "--perfetto", tmp_path / "calls.json")
    slices = [event for event in json.loads((tmp_path / "calls.json").read_text())["traceEvents"]
              if event["ph"] == "X"]
    ends = []
    for event in slices:
        ends = [end for end in ends if end > event["ts"]]
        assert all(event["ts"] + event["dur"] <= end for end in ends)
        ends.append(event["ts"] + event["dur"])
    assert [event["args"]["call"][:15]
            for event in slices if event["name"] == "measure"] == ["measure(window="] * 3


def test_lost_wakeup_names_the_variable_and_the_early_signal(compiled, tmp_path):
    program = compiled("lost_wakeup.c", "-O2")
    explanation = bugs.explain(bugs.record_hang(tmp_path / "a.dump", program, "lost-wakeup"))
    assert [bugs.own_line(culprit) for culprit in explanation["culprits"]] == [
        support.line_of("lost_wakeup.c", mark) for mark in ("wait", "signal")]
    assert all("is_ready" in note["text"] for note in explanation["steps"])


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("go"), reason="go is not installed")
def test_gos_runtime_gets_no_blame(tmp_path):
    support.run("go", "build", "-o", tmp_path / "cleared", support.ROOT / "tests" / "programs" / "cleared.go")
    report = explain(support.record(tmp_path / "a.dump", [tmp_path / "cleared"]))
    culprit = report["culprits"][0]
    assert bugs.own_line(culprit) == support.line_of("cleared.go", "cleared") and "race" not in topics(report)
    assert {frame["function"] for frame in culprit["stack"] if frame["own"]} == {"main.empty", "main.main"}


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")
def test_an_index_is_followed_out_of_rusts_unoptimised_library(tmp_path):
    (source := tmp_path / "pick.rs").write_text("""fn main() {
        let index = std::env::args().count() * 9;
        println!("{}", vec![1, 2, 3][index]);
    }""")
    support.run("rustc", "-g", "-o", tmp_path / "pick", source)
    report = explain(support.record(tmp_path / "a.dump", [tmp_path / "pick"]))
    assert 2 in [bugs.own_line(culprit) for culprit in report["culprits"][:2]]
