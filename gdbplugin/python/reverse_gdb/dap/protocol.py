"""The protocol's messages, and GDB's own output, which must not get among them."""
import contextlib
import json
import os
import signal
import tempfile
import threading
from typing import Any, Callable, Iterator, Optional

import gdb

from .. import server

Body = dict[str, Any]

# Where `reverse dap` has put its standard input and output.
REQUESTS, REPLIES = 3, 4
LONGEST_MESSAGE = 1 << 24


class Refusal(Exception):
    """A request that cannot be met. The text is for the user."""


def start_thread(run: Callable[[], None]) -> None:
    """GDB needs its signals on its own thread."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    threading.Thread(target=run, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class Interruption:
    """Lets the reading thread press Ctrl-C, but only during the work that expects it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.is_allowed = self.was_asked = False

    def clear(self) -> None:
        self.was_asked = False

    def ask(self) -> None:
        with self.lock:
            if self.is_allowed and not self.was_asked:
                server.interrupt()
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            self.was_asked = True

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        try:
            with self.lock:
                if self.was_asked:
                    raise KeyboardInterrupt
                self.is_allowed = True
            yield
        finally:
            while self.is_allowed:
                with contextlib.suppress(KeyboardInterrupt), self.lock:
                    gdb.execute("echo")  # It takes an interruption that came too late.
                    self.is_allowed = False


class Client:
    def __init__(self) -> None:
        for descriptor in (REQUESTS, REPLIES):
            os.set_inheritable(descriptor, False)
        self.requests, self.replies = open(REQUESTS, "rb"), open(REPLIES, "wb")
        self.lock = threading.Lock()
        self.sent = 0

    def receive(self) -> Optional[Body]:
        """None at the end. Raises ValueError if it is not the protocol."""
        length = None
        while header := self.requests.readline(1024).strip():
            name, _, value = header.partition(b":")
            if name.lower() == b"content-length":
                length = int(value)
            elif not value:
                raise ValueError("a header has no value")
        if length is None:
            return None
        if not 0 < length <= LONGEST_MESSAGE:
            raise ValueError(f"a message's length must be 1 to {LONGEST_MESSAGE}")
        message = json.loads(self.requests.read(length))
        if not isinstance(message, dict):
            raise ValueError("a message must be an object")
        return message

    def send(self, **message: Any) -> None:
        with self.lock:
            self.sent += 1
            text = json.dumps({"seq": self.sent, **message}).encode()
            self.replies.write(b"Content-Length: %d\r\n\r\n%s" % (len(text), text))
            self.replies.flush()

    def respond(self, request: Body, **outcome: Any) -> None:
        self.send(type="response", request_seq=request.get("seq"), command=request.get("command"), **outcome)

    def event(self, name: str, **body: Any) -> None:
        self.send(type="event", event=name, body=body)


class Console:
    """Collects what GDB prints from now on."""

    def __init__(self) -> None:
        self.errors = open(os.dup(2), "w")
        self.file = tempfile.TemporaryFile()
        self.lock = threading.Lock()
        self.taken = 0
        for descriptor in (1, 2):
            os.dup2(self.file.fileno(), descriptor)

    def take(self) -> str:
        with self.lock:
            size = os.fstat(self.file.fileno()).st_size
            text = os.pread(self.file.fileno(), size - self.taken, self.taken)
            self.taken = size
        return printable(text.decode(errors="backslashreplace"))


def printable(text: str) -> str:
    """Debug consoles obey a terminal's escape sequences."""
    return "".join(letter if letter.isprintable() or letter in "\n\t" else ascii(letter)[1:-1]
                   for letter in text)
