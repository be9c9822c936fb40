"""The depth of each listed call. The path has one stack for each thread, and coroutines have several."""
import heapq
from typing import Any

from . import server


def has_switched(call: Any, following: Any) -> bool:
    is_abandoned = not call["end"] and following["depth"] + following["is_tail_call"] <= call["depth"]
    return bool(is_abandoned or call["ends_on_other_stack"])


def true_end(call: Any, limit: int) -> int:
    """0 if it has none by then."""
    if call["is_tail_call"]:
        return 0  # It ends with the call that it replaces.
    if call["end"] and not call["ends_on_other_stack"]:
        return int(call["end"])
    return int(server.ask("return", call["tid"], call["position"], limit)[0])


def mend_depths(calls: list[Any]) -> None:
    """For one thread's calls, in order. Each is a sibling of the last to have ended, or else is made within
    the one before it. So a coroutine stands under the switch that first led to it."""
    if not any(map(has_switched, calls, calls[1:])):
        return
    true_ends = [true_end(call, calls[-1]["position"]) for call in calls]
    if all(end in (0, call["end"]) for end, call in zip(true_ends, calls)):
        return  # None came back, so it may as well have been a gap.
    ends: list[tuple[int, int]] = []  # and depths
    for before, end, call in zip(calls, true_ends, calls[1:]):
        if end:
            heapq.heappush(ends, (end, -before["depth"]))
        depth = before["depth"] + 1
        while ends and ends[0][0] < call["position"]:
            depth = -heapq.heappop(ends)[1]
        call["depth"] = depth - call["is_tail_call"]
