"""What lets dumps outlive the version that wrote them."""
import json
import re
import struct

import pytest

import cores
import support

KEPT = sorted((support.ROOT / "testdata" / "formats").glob("*.json"))


def by_thread(lines):
    """The order among threads is only for display."""
    return sorted((line for line in lines if "pc" in line or line["event"] == "signal"),
                  key=lambda line: line["tid"])


@pytest.mark.parametrize("history", KEPT, ids=lambda path: path.stem)
def test_kept_dump_gives_its_history(history):
    [dump] = set(history.parent.glob(history.stem + ".*")) - {history}
    then, now = by_thread(map(json.loads, history.read_text().splitlines())), by_thread(support.trace(dump))
    for key in ("tid", "pc", "signal"):
        assert [line.get(key) for line in now] == [line.get(key) for line in then]
    digits = [pair for old, new in zip(then, now) for name, value in old.get("reads", {}).items()
              for pair in zip(value[2:], new["reads"].get(name, "?" * 18)[2:]) if pair[0] != "?"]
    assert all(new in (old, "?") for old, new in digits)
    assert sum(old == new for old, new in digits) > 0.9 * len(digits)


def test_every_version_has_kept_dumps():
    version = re.search(r"FORMAT_VERSION = (\d+)", (support.ROOT / "dump" / "format.h").read_text())[1]
    assert {int(path.name.split("-")[0]) for path in KEPT} == set(range(1, int(version) + 1))


def with_note_retyped(dump, path, new_type):
    """A copy in which the last region has a type that no reader knows."""
    before, found, after = dump.read_bytes().rpartition(struct.pack("<I", cores.REGION) + b"REVERSE\0")
    assert found
    path.write_bytes(before + struct.pack("<I", new_type) + b"REVERSE\0" + after)
    return path


def test_unknown_note_is_skipped(stepped, tmp_path):
    dump = with_note_retyped(stepped("returned"), tmp_path / "a.dump", 0x52567fff)
    assert support.trace(dump, "--last", "100") == support.trace(stepped("returned"), "--last", "100")


def test_unknown_required_note_is_refused(stepped, tmp_path):
    dump = with_note_retyped(stepped("returned"), tmp_path / "a.dump", 0x5256ffff)
    assert "upgrade Reverse" in support.reverse("info", dump, status=1).stderr


def test_newer_version_is_refused(stepped, tmp_path):
    contents = bytearray(stepped("returned").read_bytes())
    header = struct.pack("<I", cores.SUMMARY) + b"REVERSE\0"
    struct.pack_into("<I", contents, contents.index(header) + len(header) + 4, 99)
    (tmp_path / "a.dump").write_bytes(contents)
    for command in ("info", "trace", "gdb", "serve"):
        message = support.reverse(command, tmp_path / "a.dump", status=1, input="").stderr
        assert "a.dump" in message and "format version 99" in message and "upgrade Reverse" in message
