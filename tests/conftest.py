"""Fixtures that every end-to-end test shares."""
import os
import signal
import sys

import pytest

import skips
import support

# With these, GDB and Reverse would ask a server for debug files, or another GDB would run.
for variable in ("DEBUGINFOD_URLS", "GDB"):
    os.environ.pop(variable, None)

# Every dialogue would compile the plugin afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# `import reverse` gives this build's package.
os.environ["REVERSE_LIBRARY"] = str(support.BUILD / "libreverse" / "libreverse.so")
sys.path.insert(0, str(support.ROOT / "python"))

# A shell ignores these in a background job, and the programs under test would inherit that.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("long_with_current_gdb") and "current" in item.name.partition("[")[2]:
            item.add_marker("long")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    skips.check_report((yield).get_result())


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    skips.check_report((yield).get_result())


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """compiled("name.c", "-O2") builds tests/programs/name.c once and returns the executable."""
    built = {}

    def build(source, *flags):
        if (source, flags) not in built:
            built[source, flags] = support.compile_program(source, tmp_path_factory.mktemp("program"), *flags)
        return built[source, flags]
    return build


@pytest.fixture(scope="session")
def stepped(compiled, tmp_path_factory):
    """stepped("case", "-O2") is the dump of a case of crashes.c, from main on, with its truth beside it."""
    dumps = {}

    def record(case, level="-O2"):
        if (case, level) not in dumps:
            dump = tmp_path_factory.mktemp("dump") / "crash.dump"
            dumps[case, level] = support.record(
                dump, [compiled("crashes.c", level, "-fno-stack-protector"), case],
                "--backend", "step", "--start-at", "main", "--truth", dump.with_suffix(".truth"))
        return dumps[case, level]
    return record


@pytest.fixture(params=["debian", "current"])
def each_gdb(request, monkeypatch):
    """Makes `reverse` run Debian's GDB 13, and then the current one, which has no XML support."""
    if request.param == "current":
        if not support.CURRENT_GDB.exists():
            pytest.skip("`./dev current-gdb` installs a current GDB")
        monkeypatch.setenv("GDB", str(support.CURRENT_GDB))
    return request.param


@pytest.fixture(scope="session")
def long_window(compiled, tmp_path_factory):
    """Three racing threads, for longer than the debugger analyses at first."""
    command = [compiled("race.c", "-O0"), "chaos", "20000"]
    return support.record(tmp_path_factory.mktemp("long") / "a.dump", command, "--backend", "translate",
                          "--values", "none")
