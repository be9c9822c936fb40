"""The loop of requests. A second thread reads them, so that `pause` can interrupt a move."""
import queue
import time
from typing import Optional

import gdb

from .. import server
from .adapter import Adapter
from .protocol import Body, Client, Console, Refusal, printable, start_thread

INTERRUPTING = ["pause", "disconnect", "terminate"]
CONSOLE_SECONDS = 0.3
PARTING_SECONDS = 5


class Loop:
    def __init__(self) -> None:
        self.client, self.console = Client(), Console()
        self.adapter = Adapter(self.client, self.console)
        self.requests: queue.Queue[Optional[Body]] = queue.Queue()
        self.status = 0

    def read_requests(self) -> None:
        try:
            while (request := self.client.receive()) is not None:
                if request.get("command") in INTERRUPTING:
                    self.adapter.interruption.ask()
                self.requests.put(request)
        except (ValueError, RecursionError) as error:
            print(f"reverse: the input is not the Debug Adapter Protocol: {error}", file=self.console.errors,
                  flush=True)
            self.status = 1
        self.requests.put(None)
        # Requests that came before the end get a moment to finish.
        time.sleep(PARTING_SECONDS)
        self.adapter.interruption.ask()

    def forward_progress(self) -> None:
        while True:
            time.sleep(CONSOLE_SECONDS)
            if self.adapter.interruption.is_allowed:
                self.adapter.forward_console()

    def handle(self, request: Body) -> None:
        try:
            body = self.adapter.answer(request["command"], request.get("arguments") or {})
            self.client.respond(request, success=True, **({} if body is None else {"body": body}))
        except (Refusal, gdb.error, gdb.GdbError) as error:
            self.client.respond(request, success=False, message=printable(str(error)))
        # GDB's bindings raise SystemError for a number that does not fit.
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError, SystemError) as error:
            self.client.respond(request, success=False, message=f"An argument is missing or wrong: {error!r}")
        if request.get("command") in ("launch", "attach"):
            self.adapter.forward_console()
        self.console.take()
        follow_up, self.adapter.follow_up = self.adapter.follow_up, None
        if follow_up:
            follow_up()

    def run(self) -> None:
        start_thread(self.read_requests)
        start_thread(self.forward_progress)
        server.show_progress = lambda text: self.client.event("output", category="console", output=text
                                                              + "\n")
        while not self.adapter.is_done and (request := self.requests.get()) is not None:
            if request.get("type") == "request":
                self.handle(request)


def serve() -> None:
    loop = Loop()
    loop.run()
    gdb.execute(f"quit {loop.status}")
