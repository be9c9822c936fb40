"""The debug adapter, given requests that are wrong in seeded ways. REVERSE_DAP_REQUESTS sets how many."""
import json
import os
import random
import subprocess

import pytest

import support

SOURCE = {"path": str(support.ROOT / "tests" / "programs" / "crashes.c")}
ODD = [None, True, 0, 1, 2, -1, 1 << 31, 1 << 70, 0.5, "", "0", "0x", "-5", "main", "a\nb", "\0", "\ud800",
       "\u00e9" * 3000,
       [], [1], [{}], {}, {"path": 1}]


def requests(thread):
    return {
        "stackTrace": {"threadId": thread, "startFrame": 0, "levels": 5},
        "scopes": {"frameId": 1},
        "variables": {"variablesReference": 4, "start": 0, "count": 3},
        "evaluate": {"expression": "config", "frameId": 1, "context": "watch"},
        "disassemble": {"memoryReference": "0x1000", "offset": 0, "instructionOffset": -2,
                        "instructionCount": 4},
        "setBreakpoints": {"source": SOURCE,
                           "breakpoints": [{"line": 30, "condition": "i > 3", "hitCondition": "2"}]},
        "setFunctionBreakpoints": {"breakpoints": [{"name": "busy"}]},
        "setInstructionBreakpoints": {"breakpoints": [{"instructionReference": "0x1000", "offset": 1}]},
        "dataBreakpointInfo": {"name": "config.name", "frameId": 1},
        "setDataBreakpoints": {"breakpoints": [{"dataId": "0x1000 8", "accessType": "write"}]},
        "exceptionInfo": {"threadId": thread},
        "stepBack": {"threadId": thread, "granularity": "instruction"},
        "next": {"threadId": thread},
        "initialize": {"linesStartAt1": True},
        "launch": {"dump": "none"}}


def mutated(value, generator):
    if not value or not isinstance(value, (dict, list)) or generator.random() < 0.1:
        return generator.choice(ODD)
    copy = value.copy()
    key = generator.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    if generator.random() < 0.15:
        del copy[key]
    else:
        copy[key] = mutated(copy[key], generator)
    return copy


def framed(text):
    return b"Content-Length: %d\r\n\r\n%s" % (len(text), text)


def exchange(adapter, request):
    adapter.stdin.write(framed(json.dumps({"seq": 1, "type": "request", **request}).encode()))
    adapter.stdin.flush()
    while header := adapter.stdout.readline():
        message = json.loads(adapter.stdout.read(int(header.split(b":")[1]) + 2))
        assert "Traceback" not in str(message), (request, message)
        if message["type"] == "response":
            return message
    pytest.fail(f"the adapter ended on {request}")


def test_every_request_gets_its_answer(stepped):
    generator, successes = random.Random(1), []
    with subprocess.Popen(["timeout", "3000", support.REVERSE, "dap"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as adapter:
        for command, arguments in [("initialize", {}), ("launch", {"dump": str(stepped("returned"))}),
                                   ("configurationDone", {})]:
            assert exchange(adapter, {"command": command, "arguments": arguments})["success"]
        thread = exchange(adapter, {"command": "threads"})["body"]["threads"][0]["id"]
        beyond = {"source": SOURCE, "breakpoints": [{"line": 1 << 70}]}
        answer = exchange(adapter, {"command": "setBreakpoints", "arguments": beyond})
        assert answer["body"]["breakpoints"] == [{"verified": False, "message": "There is no such line."}]
        for _ in range(int(os.environ.get("REVERSE_DAP_REQUESTS", 600))):
            command, arguments = generator.choice(list(requests(thread).items()))
            request = {"command": command, "arguments": mutated(arguments, generator)
                       if generator.random() < 0.8 else arguments}
            if generator.random() < 0.05:
                request[generator.choice(["seq", "command"])] = generator.choice(ODD)
            successes.append(exchange(adapter, request)["success"])
        assert exchange(adapter,
                        {"command": "stackTrace", "arguments": {"threadId": thread}})["body"]["stackFrames"]
        assert exchange(adapter, {"command": "disconnect"})["success"]
    assert adapter.returncode == 0 and 0.1 < sum(successes) / len(successes) < 0.9


@pytest.mark.parametrize("message", [framed(b"[" * 100000), framed(b'{"a": "\xff"}'), framed(b"{}")[:-1],
                                     framed(b"1" * 9000),
                                     b"Content-Length: 99999999999\r\n\r\n", b"Content-Length: x\r\n\r\n"],
                         ids=["deep", "encoding", "cut", "number", "long", "length"])
def test_damaged_framing_ends_the_adapter_with_a_message(message):
    result = subprocess.run([support.REVERSE, "dap"], input=message, capture_output=True, timeout=60)
    assert result.returncode == 1 and b"not the Debug Adapter Protocol" in result.stderr
