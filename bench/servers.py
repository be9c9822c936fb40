"""Redis and nginx on loopback, and requests whose answers are checked."""
import contextlib
import os
import random
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

KEYS = 200
BATCH = 20
PAGES = [random.Random(size).randbytes(size) for size in (600, 5000, 40000)]
NGINX = """daemon off; worker_processes {workers}; pid nginx.pid; {user}
events {{}}
http {{
    access_log off; sendfile on; keepalive_requests 1000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; root .; }}
}}
"""


class Server(NamedTuple):
    name: str
    # From its folder, its port, and how many workers it may have.
    command: Callable[[Path, int, int], list[str]]
    # Makes some requests as the client with that number, and returns how many.
    exchange: Callable[[BinaryIO, int, random.Random], int]


def redis_command(folder: Path, port: int, workers: int) -> list[str]:
    return ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "20 1"]


def redis_exchange(stream: BinaryIO, client: int, chance: random.Random) -> int:
    pairs = [(f"{client}:{chance.randrange(KEYS)}", chance.randbytes(chance.randint(1, 200)).hex())
             for _ in range(BATCH)]
    stream.write("".join(f"SET {key} {value}\r\nGET {key}\r\n" for key, value in pairs).encode())
    stream.flush()
    expected = "".join(f"+OK\r\n${len(value)}\r\n{value}\r\n" for _, value in pairs).encode()
    if (answer := stream.read(len(expected))) != expected:
        raise ValueError(f"a wrong answer: {answer[:80]!r}")
    return 2 * BATCH


def nginx_command(folder: Path, port: int, workers: int) -> list[str]:
    for number, page in enumerate(PAGES):
        (folder / str(number)).write_bytes(page)
    user = "user root;" if os.geteuid() == 0 else ""
    (folder / "nginx.conf").write_text(NGINX.format(port=port, workers=workers, user=user))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    return [program, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]


def nginx_exchange(stream: BinaryIO, client: int, chance: random.Random) -> int:
    numbers = [chance.randrange(len(PAGES)) for _ in range(BATCH // 4)]
    for number in numbers:
        stream.write(f"GET /{number} HTTP/1.1\r\nHost: a\r\nCookie: {chance.randbytes(200).hex()}\r\n\r\n"
                     .encode())
        stream.flush()
        status = stream.readline()
        while stream.readline().strip():
            continue
        if b" 200 " not in status or stream.read(len(PAGES[number])) != PAGES[number]:
            raise ValueError(f"a wrong answer: {status!r}")
    return len(numbers)


REDIS = Server("Redis", redis_command, redis_exchange)
NGINX_SERVER = Server("nginx", nginx_command, nginx_exchange)
SERVERS = [REDIS, NGINX_SERVER]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def serving(server: Server, folder: Path, prefix: list[str], workers: int = 1) -> Iterator[tuple[int, int]]:
    """Its pid and port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command, log = prefix + server.command(folder, port, workers), folder / "log"
    with log.open("w") as output, \
            subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process:
        try:
            while process.poll() is None and not is_listening(port):
                time.sleep(0.05)
            if process.returncode is None:
                yield process.pid, port
        finally:
            process.terminate()
    if process.returncode or re.search("WITHOUT BEING|NO DUMP| got SIG", log.read_text()):
        raise SystemExit(f"{server.name} ended with status {process.returncode}:\n{log.read_text()[-2000:]}")


def children(pid: int) -> list[int]:
    found: list[int] = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += map(int, path.read_text().split())
    return found


def proc_number(pid: int, file: str, name: str) -> int:
    """0 if the process is gone."""
    with contextlib.suppress(OSError, IndexError):
        return int(re.findall(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text())[0])
    return 0


def workers_of(server: Server, pid: int) -> list[int]:
    """The processes that serve requests."""
    if server is REDIS:
        return [pid]
    return [child for child in children(pid) if Path(f"/proc/{child}/comm").read_text() == "nginx\n"]
