"""`past calls`, `past output`, `past origin` and `past explain`."""
import os
from typing import Any

from . import listing, navigation, nesting, places, replay, server, values

DEEPEST_INDENT = 24


def list_calls(argument: str) -> None:
    """Show the tree of calls, with their arguments and results.
Usage: past calls [-all] [-runtime] [PATTERN]
PATTERN, such as `free` or `parse_*`, picks functions by name.
The nearest 50 each way in time are listed, unless -all is given.
Calls within the C and C++ runtime are left out, unless -runtime or a pattern is given.
A value after `~` is inferred."""
    options, pattern = listing.split_options(argument, "-all", "-runtime")
    shows_runtime = int("-runtime" in options or bool(pattern))
    nearest = listing.Nearest(lambda direction,
                              limit: server.ask("calls", direction, limit, shows_runtime, pattern),
                              "-all" in options)
    replay.unless_ring_suffices(nearest.is_cut[0] and not any(
        mark in call["text"] for call in nearest.rows for mark in ("~", "<unknown>")))
    outermost: dict[int, int] = {}
    for tid in {call["tid"] for call in nearest.rows}:
        own = [call for call in nearest.rows if call["tid"] == tid]
        if not pattern:
            nesting.mend_depths(own)
        outermost[tid] = min(call["depth"] for call in own)

    def describe(call: Any) -> str:
        depth = 0 if pattern else min(call["depth"] - outermost[call["tid"]], DEEPEST_INDENT)
        remarks = {"tail call": call["is_tail_call"], "signal handler": call["is_signal"],
                   "left by a jump": call["was_left"]}
        return listing.row(call, "  " * depth + call["text"], remarks)

    if not nearest.rows:
        wanted = pattern and f" of {places.escaped(pattern)}"
        server.write_lines([f"No call{wanted} was found in the window."])
    nearest.show(describe, "past calls")


def list_output(argument: str) -> None:
    """List the lines that the program wrote to its standard output and error.
Usage: past output [-all] [PATTERN]
PATTERN picks the lines that hold it; a `*` in it stands for any text.
Each line has the position at which it was printed, for `past goto`.
The nearest 50 each way in time are listed, unless -all is given."""
    options, pattern = listing.split_options(argument, "-all")
    replay.unless_ring_suffices(False)

    def find(direction: int, limit: int) -> list[Any]:
        lines = server.ask("output", direction, limit, os.fsencode(pattern).hex())
        return lines if direction == listing.FORWARD else lines[::-1]

    def describe(line: Any) -> str:
        return listing.row(line, line["text"], {"cut": line["is_cut"], "stderr": line["is_error"]})

    nearest = listing.Nearest(find, "-all" in options)
    if not nearest.rows:
        server.write_lines([f"The program wrote no line with {places.escaped(pattern)}." if pattern
                            else "The program wrote nothing to its standard output or error."])
    nearest.show(describe, "past output")


def describe_hop(hop: Any) -> str:
    if hop["is_older"]:
        return listing.margin("") + str(hop["text"])
    remarks = {"inferred": not hop["is_exact"], listing.UNCERTAIN_ORDER: not hop["order_certain"]}
    row = listing.row(hop, f"{hop['text']}  in {places.own_line(hop)}", remarks)
    return f"{listing.margin('...').rstrip()}\n{row}" if hop["follows_cut"] else row


def show_origin(argument: str) -> None:
    """Follow a value back to where it was made, through copies, spills and library calls.
Usage: past origin EXPRESSION
Each hop has its position, for `past goto`, and your own line. Saves and restores are left out."""
    target = values.find_target(argument)
    position = target.position if target.register else server.state().position
    hops = server.ask("origin", target.tid, position, target.mask, target.address or 0,
                      *filter(None, [target.register]))
    replay.unless_ring_suffices(bool(hops) and all(hop["is_exact"] and not hop["is_loose"] for hop in hops))
    part = "the first 8 bytes of " * (target.size > 8)
    server.write_lines([f"Origin of {part}{target}, newest first:" if hops
                        else f"Nothing is known of the origin of {target}.",
                        *map(describe_hop, hops)])


def explain(argument: str) -> None:
    """Explain the failure, from its likeliest cause on.
Usage: past explain
`past goto culprit` then goes to that cause."""
    replay.unless_ring_suffices(False)
    (explanation,) = server.ask("explain")
    server.write_lines(explanation["report"].splitlines())
    for position, tid in explanation["culprits"][:1]:
        navigation.add_bookmark("culprit", position, tid)
        server.write_lines(["", f"`past goto culprit` goes to position {position}."])
