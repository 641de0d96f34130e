"""Starts a cluster on loopback. Its executors may be behind relays that delay and count the traffic."""

import os
import queue
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

BUILT = Path(os.environ.get("CARGO_TARGET_DIR", Path.home() / ".cache/gbm-target"))
SHELL = os.environ.get("GBM", str(BUILT / "debug/gbm"))
#: An executor advertises only its host, so its relay listens on the same port at another loopback address.
RELAY_HOST = "127.0.0.2"
#: HTTP/2 sends a preface, then frames. A frame's header starts with three bytes of length and one byte of type.
PREFACE_BYTES = 24
FRAME_HEADER_BYTES = 9
#: The type of the frame that begins a call.
HEADERS_FRAME = 1


@dataclass
class Traffic:
    """What has passed over one connection to an executor."""

    calls: int = 0
    request_bytes: int = 0
    response_bytes: int = 0


class Relay:
    """Forwards requests to an executor after a delay, and forwards its responses at once."""

    def __init__(self, port: int, delay: float) -> None:
        self.port, self.delay = port, delay
        self.connections: list[Traffic] = []
        self.server = socket.create_server((RELAY_HOST, port))
        threading.Thread(target=self.accept, daemon=True).start()

    def take_busiest(self) -> Traffic:
        """Reset the counts, and return those of the driver's connection, which has the most response bytes."""
        connections, self.connections = self.connections, []
        return max(connections, key=lambda traffic: traffic.response_bytes)

    def accept(self) -> None:
        """Relay each connection."""
        with suppress(OSError):
            while True:
                client, executor = self.server.accept()[0], socket.create_connection(("127.0.0.1", self.port))
                self.connections.append(traffic := Traffic())
                for source, sink, is_request in [(client, executor, True), (executor, client, False)]:
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.read, args=(source, sink, traffic, is_request), daemon=True).start()

    def read(self, source: socket.socket, sink: socket.socket, traffic: Traffic, is_request: bool) -> None:
        """Relay one direction of a connection."""
        pending: queue.Queue[tuple[float, bytes]] = queue.Queue(64)
        threading.Thread(target=_deliver, args=(pending, sink), daemon=True).start()
        # `frame_start` is the offset in `unread` of the next frame, which may not have arrived yet.
        unread, frame_start = b"", PREFACE_BYTES
        with suppress(OSError):
            while data := source.recv(1 << 20):
                pending.put((time.perf_counter() + self.delay * is_request, data))
                if not is_request:
                    traffic.response_bytes += len(data)
                    continue
                traffic.request_bytes += len(data)
                unread += data
                while len(unread) >= frame_start + FRAME_HEADER_BYTES:
                    traffic.calls += unread[frame_start + 3] == HEADERS_FRAME
                    frame_start += FRAME_HEADER_BYTES + int.from_bytes(unread[frame_start : frame_start + 3], "big")
                unread, frame_start = unread[frame_start:], max(frame_start - len(unread), 0)
        pending.put((0, b""))


def _deliver(pending: queue.Queue[tuple[float, bytes]], sink: socket.socket) -> None:
    """Send each queued `(due time, data)` once it is due. Empty data marks the end."""
    with suppress(OSError):
        while True:
            due, data = pending.get()
            if not data:
                break
            if (wait := due - time.perf_counter()) > 0:
                time.sleep(wait)
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def cluster(executors: int, *mode: str, delay: float | None = None) -> Iterator[tuple[str, list[Relay]]]:
    """Yield the scheduler's address and, with a delay, each executor's relay. Executors have one thread each."""
    with ExitStack() as stack:

        def start(*arguments: str) -> str:
            environment = os.environ | {"RAYON_NUM_THREADS": "1"}
            process = stack.enter_context(
                subprocess.Popen([SHELL, *arguments, *mode], stdout=subprocess.PIPE, env=environment, text=True)
            )
            stack.callback(process.terminate)
            assert process.stdout
            return process.stdout.readline().split()[3].rstrip(",")

        address, relays = start("scheduler", "--bind", "127.0.0.1:0"), []
        for _ in range(executors):
            executor_address = start(
                "executor", "--scheduler", address, "--tasks", "1", *(["--advertise", RELAY_HOST] if delay else [])
            )
            if delay:
                relays.append(Relay(int(executor_address.split(":")[1]), delay))
                stack.callback(relays[-1].server.close)
        # The scheduler learns of an executor only once the executor has asked for work.
        time.sleep(1)
        yield address, relays
