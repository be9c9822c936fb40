"""`reproduce --verify` runs a program on made-up input, which must do no harm."""
import contextlib
import socket

import pytest

import support


def state_of(folder):
    return {path.name: (path.read_text(), path.stat().st_mode, path.stat().st_mtime_ns)
            for path in folder.iterdir()}


def has_received(listener):
    with contextlib.suppress(BlockingIOError):
        return listener.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize("flags", [(), ("--unconfined",)], ids=str)
def test_files_and_network(compiled, tmp_path, flags):
    home = tmp_path / "home"
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        program = compiled("meddling.c", "-static", f'-DPRECIOUS="{home}/precious"',
                           f"-DPORT={listener.getsockname()[1]}")
        dump = support.record(tmp_path / "a.dump", [program], cwd=tmp_path)
        assert listener.recv(1)
        home.mkdir()
        (home / "precious").write_text("precious")
        before = state_of(home)
        result = support.reverse("reproduce", dump, "-o", tmp_path / "again", "--verify", *flags, status=None)
        if "does not offer Landlock" in result.stderr:
            pytest.skip("this kernel has no Landlock")
        assert " confirmed: it got SIGSEGV" in result.stdout and (tmp_path / "again/files/own").exists()
        assert (state_of(home) != before, bool(has_received(listener))) == (bool(flags), bool(flags))
