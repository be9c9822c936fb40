#!/usr/bin/env python3
"""Keeps a recorded Redis and nginx under a steady load on loopback, and snaps them again and again.

It fails if a request does, if a snap does not replay, or if memory keeps growing."""
import argparse
import contextlib
import json
import random
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from overhead import RECORD, REVERSE, print_heading, print_row
from servers import SERVERS, Server, children, proc_number, serving, workers_of

CLIENTS = 8
ALLOWED_GROWTH = 1.1


class Usage(NamedTuple):
    kilobytes: int
    descriptors: int


class Outcome(NamedTuple):
    requests: int
    failures: list[str]
    reaches: list[float]  # in seconds, of the snaps that replayed
    usages: list[Usage]


class Client(threading.Thread):
    def __init__(self, server: Server, port: int, number: int, pause: float, stop: threading.Event) -> None:
        super().__init__(daemon=True)
        self.server, self.port, self.number, self.pause, self.stop = server, port, number, pause, stop
        self.requests = 0
        self.failure = ""

    def run(self) -> None:
        chance = random.Random(self.number)
        try:
            while not self.stop.is_set():
                with socket.create_connection(("127.0.0.1", self.port), timeout=60) as connection, \
                        connection.makefile("rwb") as stream:
                    for _ in range(20):
                        self.requests += self.server.exchange(cast(BinaryIO, stream), self.number, chance)
                        self.stop.wait(self.pause)
        except (OSError, ValueError) as error:
            self.failure = repr(error)


def family_memory(pid: int) -> int:
    return proc_number(pid, "smaps_rollup", "Pss") + sum(map(family_memory, children(pid)))


def measure(pid: int) -> Usage:
    """Of the server, its children and snapshots, the monitor, and the file of the logs."""
    monitor = proc_number(pid, "status", "TracerPid")
    kilobytes = family_memory(pid) + proc_number(monitor, "smaps_rollup", "Pss")
    descriptors = list(Path(f"/proc/{monitor}/fd").iterdir())
    for descriptor in descriptors:
        with contextlib.suppress(OSError):
            kilobytes += descriptor.stat().st_blocks // 2 if descriptor.readlink().name[0] == "#" else 0
    return Usage(kilobytes, len(descriptors))


def snap(pid: int, failures: list[str]) -> list[float]:
    dump = subprocess.check_output([REVERSE, "snap", str(pid)], text=True).strip()
    replay = json.loads(subprocess.check_output([REVERSE, "info", "--json", dump]))["replay"]
    if replay["used"] and not replay["problem"]:
        Path(dump).unlink()
        return [replay["seconds"]]
    failures.append(f"{shutil.move(dump, tempfile.mkdtemp(prefix='soak'))}: {replay['problem']}")
    return []


def soak(server: Server, options: argparse.Namespace) -> Outcome:
    stop, outcome = threading.Event(), Outcome(0, [], [], [])
    prefix = [*RECORD, "--history", options.history, "--"]
    with tempfile.TemporaryDirectory() as folder, serving(server, Path(folder), prefix, 2) as (pid, port):
        clients = [Client(server, port, number, options.pause, stop) for number in range(CLIENTS)]
        for client in clients:
            client.start()
        start = time.monotonic()
        for count in range(1, options.snaps + 1):
            while True:
                time.sleep(1)
                outcome.usages.append(measure(pid))
                if time.monotonic() >= start + options.seconds * count / options.snaps:
                    break
            workers = workers_of(server, pid)
            outcome.reaches.extend(snap(workers[count % len(workers)], outcome.failures))
        stop.set()
        for client in clients:
            client.join()
    outcome.failures.extend(client.failure for client in clients if client.failure)
    return outcome._replace(requests=sum(client.requests for client in clients))


def report(server: Server, outcome: Outcome, snaps: int) -> bool:
    """Rings and logs fill during the first half, so the third quarter is compared with the last."""
    quarter = len(outcome.usages) // 4
    early, late = (Usage(*(sorted(column)[quarter // 2] for column in zip(*part)))
                   for part in (outcome.usages[-2 * quarter:-quarter], outcome.usages[-quarter:]))
    print_row(server.name, f"{outcome.requests:,}", f"{len(outcome.reaches)} of {snaps}",
              f"{min(outcome.reaches, default=0):.0f} to {max(outcome.reaches, default=0):.0f} s",
              f"{early.kilobytes >> 10}, {late.kilobytes >> 10} MiB",
              f"{early.descriptors}, {late.descriptors}")
    return all(after <= before * ALLOWED_GROWTH for before, after in zip(early, late))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--snaps", type=int, default=20, help="of each server")
    parser.add_argument("--pause", type=float, default=0.1, help="seconds between a client's batches")
    parser.add_argument("--history", default="16M", help="small, so that the logs roll often")
    options = parser.parse_args()
    if options.snaps < 4:
        parser.error("it needs at least 4 snaps")
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda server: soak(server, options), SERVERS))
    print_heading("Server", "Requests", "Snaps that replay", "Their reach", "Memory: third, last quarter",
                  "Monitor's descriptors")
    are_flat = [report(server, outcome, options.snaps) for server, outcome in zip(SERVERS, outcomes)]
    failures = [failure for outcome in outcomes for failure in outcome.failures]
    print(f"\n{len(failures)} failures", *failures, sep="\n")
    return 0 if all(are_flat) and not failures else 1


if __name__ == "__main__":
    raise SystemExit(main())
