"""An altered dump does no harm, and is never shown as history."""
import random
import socket
import struct
import subprocess
from types import SimpleNamespace

import pytest

import cores
import logs
import support

ORDER = b".is the order"


@pytest.fixture(scope="module")
def scene(compiled, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandbox")
    with socket.create_server(("127.0.0.1", 0)) as listener, subprocess.Popen(["sleep", "600"]) as victim:
        command = [compiled("escape.c", "-O1"), folder / "made", listener.getsockname()[1], victim.pid]
        dump = support.record(folder / "a.dump", command, "--backend", "translate", "--buffer", "256K",
                              input=ORDER.decode())
        listener.setblocking(False)
        yield SimpleNamespace(folder=folder, dump=dump, listener=listener, victim=victim)
        victim.kill()


def with_order(scene, order):
    return logs.alter(scene.dump, scene.folder / "altered.dump",
                      lambda events: events.replace(ORDER, order.encode() + ORDER[1:]))


def assert_unharmed(scene):
    assert not (scene.folder / "made").exists() and scene.victim.poll() is None
    with pytest.raises(BlockingIOError):
        scene.listener.accept()


def test_a_copy_with_the_same_events_replays(scene):
    assert logs.verdict(with_order(scene, "."), 3).startswith("reproduced")


@pytest.mark.parametrize("order", "fckpwi")
def test_code_that_leaves_the_translator_is_stopped_at_its_first_call(scene, order):
    said = logs.verdict(with_order(scene, order))
    # A kernel without 32-bit calls faults at that one.
    assert "the sandbox stopped it" in said or (order == "i" and "diverged" in said)
    assert_unharmed(scene)


def test_a_call_that_is_not_in_the_log_is_not_made(scene):
    assert "diverged" in logs.verdict(with_order(scene, "s"))
    assert_unharmed(scene)


def test_nonsense_from_the_replayer_is_refused(scene):
    assert "makes no sense" in logs.verdict(with_order(scene, "n"))


def test_memory_is_capped(scene):
    assert "cap on its memory" in logs.verdict(with_order(scene, "m"), launcher=["prlimit", "--as=400000000"])


def test_time_is_capped(scene):
    assert "cap on time" in logs.verdict(with_order(scene, "l"))


def test_input_that_differs_from_the_core_is_a_divergence(scene):
    altered = logs.alter(scene.dump, scene.folder / "altered.dump",
                         lambda events: events.replace(ORDER, ORDER.replace(b"the", b"thy")))
    assert "does not end as the core has it, in the byte at" in logs.verdict(altered)


def test_a_changed_byte_in_the_log_is_reported_or_changes_nothing(scene):
    data, rng, right = scene.dump.read_bytes(), random.Random(1), logs.verdict(scene.dump)
    bodies = [body for _, kind, body in cores.notes(scene.dump) if kind == cores.LOG_CHUNK]
    for _ in range(12):
        body, changed = rng.choice(bodies), bytearray(data)
        changed[data.index(body) + rng.randrange(8, len(body))] ^= 1 << rng.randrange(8)
        (scene.folder / "changed.dump").write_bytes(changed)
        assert logs.verdict(scene.folder / "changed.dump") in (
            right, "its event log is damaged; get another copy of the dump\n")


def mutated(events, rng):
    """With a field near the start of one event changed."""
    starts, at, events = [], 0, bytearray(events)
    while at < len(events):
        starts.append(at)
        at += struct.unpack_from("I", events, at)[0] + 7 & ~7
    at = min(rng.choice(starts) + 4 * rng.randrange(12), len(events) - 4)
    value = struct.unpack_from("I", events, at)[0]
    struct.pack_into("I", events, at, rng.choice([0, value + 1, value - 1, value ^ 4096, 0x5500, -1]) % 2**32)
    return bytes(events)


@pytest.mark.parametrize("rounds", [12, pytest.param(1000, marks=pytest.mark.long)])
def test_events_that_make_no_sense_end_in_a_verdict(scene, rounds):
    rng = random.Random(2)
    copy = scene.folder / "altered.dump"
    said = [logs.verdict(logs.alter(scene.dump, copy, lambda events: mutated(events, rng)))
            for _ in range(rounds)]
    assert not [line for line in said if "died" in line or "sandbox" in line or "cap on time" in line]
    assert sum("diverged" in line for line in said) >= rounds // 10
