"""Runs tests/programs/random, and checks each byte that the library shows against what the kernel saw there.

Usage: random_programs.py PROGRAM FOLDER RECORDER FIRST_SEED END_SEED [LEFT_OUT...]
Prints one JSON object. FOLDER keeps the dump of each seed that showed a wrong value.
"""
import collections
import ctypes
import json
import os
import random
import shutil
import signal
import struct
import subprocess
import sys
from pathlib import Path

import reverse

REVERSE = Path(os.environ["REVERSE_LIBRARY"]).parent.parent / "cli" / "reverse"
RECORDERS = {"default": ["--backend", "translate"], "none": ["--backend", "translate", "--values", "none"],
             "all": ["--backend", "translate", "--values", "all"],
             "step": ["--backend", "step", "--start-at", "save_truth"]}
PIECES = ("bss", "data", "thread-local", "main's frame", "heap", *["slot"] * 4, "stack", "signal stack",
          "control block")
HEADER = struct.Struct(f"<24sq{2 * len(PIECES)}Q")
STEPS = 60
INFERRED, EXACT = 2, 3

Truth = collections.namedtuple("Truth", "cause tid pieces")


def read_truths(path):
    content, offset = path.read_bytes(), 0
    while offset < len(content):
        cause, tid, *extents = HEADER.unpack_from(content, offset)
        offset += HEADER.size
        pieces = []
        for address, size in zip(extents[::2], extents[1::2]):
            pieces.append((address, content[offset:offset + size]))
            offset += size
        yield Truth(cause.rstrip(b"\0").decode(), tid, pieces)


def in_window(history, truths):
    """(position, index of its truth). The window holds the last few of each thread."""
    positions = collections.defaultdict(list)
    for moment in history.executions(history.symbol("truth_is_saved")):
        positions[moment.thread].append(moment.position)
    return [(positions[truth.tid].pop(), index) for index, truth in reversed(list(enumerate(truths)))
            if positions[truth.tid]]


def shown(history, position, address, size):
    content, trust = ctypes.create_string_buffer(size), ctypes.create_string_buffer(size)
    history._handle.read_memory(position, address, size, content, trust)
    return content.raw, trust.raw


def nearest_changes(truths, index, address):
    """What gave the byte its value, and what took it away."""
    def byte_in(truth):
        return next((content[address - start] for start, content in truth.pieces
                     if 0 <= address - start < len(content)), None)
    same = [byte_in(truth) == byte_in(truths[index]) for truth in truths]
    first = next((i + 1 for i in range(index, -1, -1) if not same[i]), None)
    end = next((i for i in range(index, len(truths)) if not same[i]), None)
    return [truths[each].cause if each else "nothing" for each in (first, end)]


def check(history, truths, order, counts):
    """Yields the first wrong byte of each piece at each position."""
    moments = in_window(history, truths)
    order.shuffle(moments)
    counts["positions"] += len(moments)
    for position, index in moments:
        for name, (start, expected) in zip(PIECES, truths[index].pieces):
            content, trust = shown(history, position, start, len(expected))
            counts[name] += len(trust)
            counts[f"{name} known"] += len(trust) - trust.count(0)
            counts[f"{name} exact"] += trust.count(EXACT)
            mask = int.from_bytes(trust.translate(b"\0" + b"\xff" * 255))
            if (int.from_bytes(content) ^ int.from_bytes(expected)) & mask:
                at = max((i for i in range(len(trust)) if trust[i] and content[i] != expected[i]),
                         key=lambda i: trust[i])
                made, ended = nearest_changes(truths, index, start + at)
                yield {"exact": trust[at] == EXACT, "position": position, "piece": name, "set by": made,
                       "changed by": ended, "address": hex(start + at), "shown": content[at],
                       "true": expected[at], "why": history.at(position).read(start + at, 1).why}


def try_seed(program, folder, recorder, seed, left_out, counts):
    choices = random.Random(seed)
    ring = choices.choice([[], ["--buffer", "64K"], ["--buffer", "256K"]]) if recorder != "step" else []
    last = choices.choice([200000, 200000, choices.randrange(2000, 20000)])
    folder.mkdir(parents=True)
    result = subprocess.run([REVERSE, "record", "-o", "a.dump", *RECORDERS[recorder], *ring, "--", program,
                             str(seed), str(STEPS), "truth", *left_out],
                            cwd=folder, capture_output=True, text=True, timeout=120)
    assert result.returncode == -signal.SIGILL, (seed, result)
    # Every third history is cut finely.
    options = {"last": last, **({"segment": choices.choice([2000, 5000])} if seed % 3 == 1 else {})}
    with reverse.open(folder / "a.dump", **options) as history:
        wrong = [{"seed": seed, **options, **each}
                 for each in check(history, list(read_truths(folder / "truth")), choices, counts)]
    if not wrong:
        shutil.rmtree(folder)
    return wrong


def main(program, folder, recorder, first, end, *left_out):
    counts = collections.Counter()
    wrong = [each for seed in range(int(first), int(end))
             for each in try_seed(program, Path(folder, str(seed)), recorder, seed, left_out, counts)]
    print(json.dumps({"wrong": wrong, "counts": counts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
