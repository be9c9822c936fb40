"""GDB's own stepping commands, through code that is hard to step over."""
import itertools
import re

import pytest

import support

SOURCE = "stepping/awkward.cpp"
WHERE = "python frame = gdb.selected_frame(); print('at', frame.name(), frame.find_sal().line)"
TRUSTS = pytest.mark.parametrize("trust", ["inferred", "exact"])


def line(mark):
    return support.line_of(SOURCE, mark)


def stop_at(mark):
    return [f"tbreak awkward.cpp:{line(mark)}", "reverse-continue"]


def places(dump, setup, *moves, trust="inferred"):
    """The function and line after each move."""
    answers = support.debug(dump, *setup, *(word for move in moves for word in (move, WHERE)),
                            flags=["--trust", trust])
    return [(name, int(number)) for name, number in re.findall(r"^at (\S+) (\d+)$", "".join(answers), re.M)]


def distinct(items):
    """GDB 13 stops several times in a line when it goes backwards."""
    return [item for item, _ in itertools.groupby(items)]


def in_main(*marks):
    return [("main", line(mark) if isinstance(mark, str) else mark) for mark in marks]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stepping")
    library = support.compile_program("stepping/library.c", folder, "-O2", "-shared", "-fPIC", "-s")
    return support.compile_program(SOURCE, folder, "-O0", library, "-Wl,-z,lazy")


@pytest.fixture(scope="module")
def dump(program):
    """With the path alone, and no stack pointer at the end."""
    return support.record(program.with_name("path.dump"), [program, "lose"], "--backend", "step",
                          "--start-at", "main")


@pytest.fixture(scope="module")
def logged(program):
    return support.record(program.with_name("logged.dump"), [program], "--backend", "translate", "--values",
                          "all")


def debug_logged(logged, *commands):
    """Leaves out the start of the process."""
    return support.debug(logged, *commands, flags=["--last", "60000"])


def lines_of_main():
    setjmp, catch = line("calls escape") - 1, line("caught") - 1
    return in_main("first", "library", "calls tail", "calls tail to library", "signal", line("signal") + 1,
                   "recursion", "calls vector", "loop", "looped", setjmp, "calls escape", setjmp, "escaped",
                   "calls fail", catch, "caught", catch + 2, "last")


@TRUSTS
def test_reverse_next_stays_in_its_function(each_gdb, dump, trust):
    seen = distinct(places(dump, stop_at("last"), *["reverse-next"] * 30, trust=trust))
    expected = lines_of_main()[-2::-1]
    if support.gdb_version() > 13:
        expected.remove(("main", line("calls escape") - 1))  # It passes the second return of setjmp.
    assert seen[:len(expected)] == expected


@TRUSTS
@pytest.mark.long_with_current_gdb
def test_next_stays_in_its_function(each_gdb, dump, trust):
    seen, expected = places(dump, stop_at("first"), *["next"] * 18, trust=trust), lines_of_main()[1:]
    after_escape = expected.index(("main", line("calls escape"))) + 1
    if support.gdb_version() > 13 and seen[after_escape] != expected[after_escape]:
        del expected[after_escape]  # With GCC 14, a live GDB too passes the second return of setjmp.
    assert seen[:len(expected)] == expected


def test_step_enters_only_code_with_source(each_gdb, dump):
    seen = places(dump, stop_at("library"), *["step"] * 16)
    assert distinct(name for name, _ in seen)[:6] == ["main", "tail", "increment", "main", "tail_to_library",
                                                      "main"]
    assert seen[0] == ("main", line("calls tail")) and "on_signal" not in dict(seen)


def test_reverse_step_enters_only_code_with_source(each_gdb, dump):
    seen = distinct(places(dump, stop_at("recursion"), *["reverse-step"] * 24))
    seen = seen[:seen.index(("main", line("library"))) + 1]
    assert distinct(name for name, _ in seen) == ["main", "tail_to_library", "main", "increment", "tail",
                                                  "main"]


@pytest.mark.long_with_current_gdb
def test_reverse_step_returns_to_where_it_was_thrown(each_gdb, dump):
    seen = places(dump, stop_at("caught"), *["reverse-step"] * 3)
    assert ("fail", line("throw")) in seen


def test_reverse_step_finds_a_throw_in_a_deeper_frame(tmp_path):
    source = """void inner() { throw 1; } void outer() { inner(); }
                int main() { try { outer(); } catch (int) { __builtin_trap(); } }"""
    (tmp_path / "deep.cpp").write_text(source.replace("{", "{\n").replace("}", "\n}"))
    support.run("g++", "-g", "deep.cpp", cwd=tmp_path)
    seen = places(support.record(tmp_path / "a.dump", [tmp_path / "a.out"]), [], *["reverse-step"] * 4)
    assert distinct(name for name, _ in seen)[:2] == ["main", "inner"]


def test_stepi_enters_a_signal_handler_and_rep_is_one_step(each_gdb, dump, logged):
    assert places(dump, stop_at("signal"), "stepi", "stepi")[1][0] == "on_signal"
    answers = debug_logged(logged, *stop_at("recursion"), "print block[299]", "reverse-stepi", "x/i $pc",
                           "print $rcx")
    assert "= 7" in answers[2] and "rep stos" in answers[4] and answers[5].split()[-1] == "300"


@TRUSTS
@pytest.mark.long_with_current_gdb
def test_reverse_finish_passes_the_stub_and_the_lazy_binder(each_gdb, dump, trust):
    setup = ["break apply", "reverse-continue", "reverse-continue", "delete", "stepi"]
    assert places(dump, setup, "reverse-finish", trust=trust) == in_main("library")


def test_reverse_finish_in_recursion_goes_to_the_frame_s_own_call(each_gdb, dump):
    assert places(dump, stop_at("unwinding"), "reverse-finish") == in_main("recursion")


@pytest.mark.long_with_current_gdb
def test_reverse_finish_from_an_outer_frame(each_gdb, logged):
    answers = debug_logged(logged, "up 3", "reverse-finish", WHERE)
    assert "abort" in answers[0] and answers[2].split() == ["at", "main", str(line("abort"))]


def test_breakpoint_inside_a_call_that_is_stepped_over(each_gdb, dump):
    setup = [*stop_at("calls vector"), f"break awkward.cpp:{line('unwinding')}"]
    assert ("depth", line("unwinding")) in places(dump, setup, "reverse-next", "reverse-next")
    setup[-1] += " if 0"
    assert distinct(places(dump, setup, *["reverse-next"] * 3))[:2] == in_main("recursion", line("signal")
                                                                               + 1)


def test_loop_within_a_line_costs_few_packets(each_gdb, dump):
    answers = support.debug(dump, *stop_at("looped"), "set debug remote 1", "reverse-next",
                            "set debug remote 0", WHERE)
    assert 0 < answers[3].count("$bs#") < 10 and answers[5].split()[-1] == str(line("loop"))


def test_vector_register_and_thread_local_of_a_library(each_gdb, logged):
    answers = debug_logged(logged, "print library_local", *stop_at("last"), "print library_local",
                           *stop_at("vector"), "print $xmm0.v4_int32")
    assert answers[0].split()[-1] == "78" and answers[3].split()[-1] == "77"
    assert "{1, 2, 3, 4}" in answers[6]


def test_backtrace_does_not_need_the_stack_pointer(each_gdb, dump):
    answers = support.debug(dump, "break increment", *["reverse-continue"] * 5, "print $rsp", "bt",
                            flags=["--trust", "exact"])
    names = re.findall(r"^#\d +(?:0x\w+ in )?([a-z]+)", answers[-1], re.M)
    assert "unavailable" in answers[-2] and names[:4] == ["increment", "library", "apply", "main"]
