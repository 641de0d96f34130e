"""A cluster on loopback, whose executors may be behind relays that delay and count what passes."""

import os
import queue
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

BUILT = Path(os.environ.get("CARGO_TARGET_DIR", Path.home() / ".cache/gbm-target"))
SHELL = os.environ.get("GBM", str(BUILT / "debug/gbm"))
#: An executor tells the others only its host, so its relay has the same port at another loopback address.
RELAY_HOST = "127.0.0.2"
#: Of HTTP/2: the bytes before the first frame, those of a frame's header, and the type that begins a call.
PREFACE, HEADER, HEADERS = 24, 9, 1


class Relay:
    """Passes on what is sent to an executor after a delay, and its answers at once."""

    def __init__(self, port: int, delay: float) -> None:
        self.port, self.delay = port, delay
        #: For each connection: its calls, the bytes that they took, and those of their answers.
        self.counts: list[list[int]] = []
        self.server = socket.create_server((RELAY_HOST, port))
        threading.Thread(target=self.accept, daemon=True).start()

    def take_busiest(self) -> list[int]:
        """The counts of the connection that has had the most answers since the last time, which is a driver's."""
        counts, self.counts = self.counts, []
        return max(counts, key=lambda own: own[2])

    def accept(self) -> None:
        """Relay each connection."""
        with suppress(OSError):
            while True:
                client, executor = self.server.accept()[0], socket.create_connection(("127.0.0.1", self.port))
                self.counts.append(counts := [0, 0, 0])
                for ends in [(client, executor, counts, True), (executor, client, counts, False)]:
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.read, args=ends, daemon=True).start()

    def read(self, source: socket.socket, sink: socket.socket, counts: list[int], is_call: bool) -> None:
        """Relay one direction."""
        line: queue.Queue[tuple[float, bytes]] = queue.Queue(64)
        threading.Thread(target=_deliver, args=(line, sink), daemon=True).start()
        unread, skip = b"", PREFACE
        with suppress(OSError):
            while data := source.recv(1 << 20):
                line.put((time.perf_counter() + self.delay * is_call, data))
                counts[1 if is_call else 2] += len(data)
                unread += data if is_call else b""
                while len(unread) >= skip + HEADER:
                    counts[0] += unread[skip + 3] == HEADERS
                    skip += HEADER + int.from_bytes(unread[skip : skip + 3], "big")
                unread, skip = unread[skip:], max(skip - len(unread), 0)
        line.put((0, b""))


def _deliver(line: queue.Queue[tuple[float, bytes]], sink: socket.socket) -> None:
    with suppress(OSError):
        while (item := line.get())[1]:
            if (wait := item[0] - time.perf_counter()) > 0:
                time.sleep(wait)
            sink.sendall(item[1])
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def cluster(executors: int, *mode: str, delay: float | None = None) -> Iterator[tuple[str, list[Relay]]]:
    """The scheduler's address and, with a delay, each executor's relay. An executor has one task and one thread."""
    with ExitStack() as stack:

        def start(*arguments: str) -> str:
            environment = os.environ | {"RAYON_NUM_THREADS": "1"}
            role = stack.enter_context(
                subprocess.Popen([SHELL, *arguments, *mode], stdout=subprocess.PIPE, env=environment, text=True)
            )
            stack.callback(role.terminate)
            assert role.stdout
            return role.stdout.readline().split()[3].rstrip(",")

        address, relays = start("scheduler", "--bind", "127.0.0.1:0"), []
        for _ in range(executors):
            own = start(
                "executor", "--scheduler", address, "--tasks", "1", *(["--advertise", RELAY_HOST] if delay else [])
            )
            if delay:
                relays.append(Relay(int(own.split(":")[1]), delay))
                stack.callback(relays[-1].server.close)
        # Executors are known once they have asked for work.
        time.sleep(1)
        yield address, relays
