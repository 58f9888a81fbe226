"""A TCP relay in front of the API server, which a test can break."""

import asyncio
from contextlib import asynccontextmanager, suppress

from autoscaler.lab import HOST


class Relay:
    def __init__(self, target_port):
        self._target_port = target_port
        self._writers = set()
        self._frozen = set()
        self.refusing = False
        self.hanging = False
        self.connections = 0

    @classmethod
    @asynccontextmanager
    async def open(cls, plane):
        relay = cls(plane.port)
        port = plane.sandbox.free_port()
        relay.url = f"https://{HOST}:{port}"
        async with await asyncio.start_server(relay._serve, HOST, port):
            try:
                yield relay
            finally:
                relay.cut()

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()

    def freeze(self):
        """The open connections stay open and carry nothing more, as after a lost NAT entry."""
        self._frozen |= self._writers

    async def _serve(self, reader, writer):
        self.connections += 1
        with suppress(OSError):
            if not self.refusing:
                far_reader, far_writer = await asyncio.open_connection(HOST, self._target_port)
                self._writers |= {writer, far_writer}
                await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))
        writer.transport.abort()

    async def _pump(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                if writer not in self._frozen and not self.hanging:
                    writer.write(data)
        self._writers.discard(writer)
        writer.close()
