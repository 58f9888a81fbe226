"""A BMC that speaks IPMI 2.0 (RMCP+, cipher suite 3) on a loopback port.

The protocol is pyghmi's. The socket is ours, because pyghmi's own loop is one blocking, global
thread that can never let go of a port.
"""

import asyncio
import socket
import struct
import uuid
from collections import OrderedDict
from typing import Any, Protocol

from pyghmi.ipmi.bmc import Bmc as _Bmc
from pyghmi.ipmi.private.serversession import ServerSession

from autoscaler.lab import HOST

USERNAME, PASSWORD = "admin", "password"

_RMCP = b"\x06\x00\xff\x07"
_RMCP_PLUS = 6
_PLAIN_MESSAGE, _OPEN_REQUEST, _OPEN_RESPONSE = 0x00, 0x10, 0x11
_HEADER = 16
_AUTH_ALGORITHM, _HMAC_SHA1 = _HEADER + 12, 1
_NO_CIPHER_SUITE_MATCH = 0x11


class Chassis(Protocol):
    """The machine whose power a BMC controls."""

    @property
    def powered(self) -> bool: ...

    def command(self, verb: str) -> None:
        """Carry out one of ipmitool's power verbs: on, off, soft, cycle or reset."""


class Bmc(_Bmc):  # type: ignore[misc]
    """A BMC that listens on `port` from its creation until `close`."""

    def __init__(self, chassis: Chassis) -> None:
        self._chassis = chassis
        self._sessions: dict[Any, Any] = {}
        self.serversocket = socket.socket(type=socket.SOCK_DGRAM)
        self.serversocket.bind((HOST, 0))
        self.port: int = self.serversocket.getsockname()[1]
        # The base class's constructor sets these, but it also starts pyghmi's global thread.
        self.authdata = {USERNAME: PASSWORD}
        self.pending_sessions: OrderedDict[Any, Any] = OrderedDict()
        self.max_pending_sessions = 64
        self.kg = None
        self.uuid = uuid.uuid4()
        self.authcap = bytes([0, 1, 0b1000_0000, 0b100, 0b10, 0, 0, 0, 0])  # IPMI 2.0 only
        self.ipmiversion = 2
        self.deviceid = self.revision = self.firmwaremajor = self.firmwareminor = 0
        self.additionaldevices = self.mfgid = self.prodid = 0
        asyncio.get_running_loop().add_reader(self.serversocket, self._receive)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self.serversocket)
        self.serversocket.close()

    def _receive(self) -> None:
        try:
            data, peer = self.serversocket.recvfrom(3000, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        if len(data) < 22 or not data.startswith(_RMCP):
            return
        if data[4] != _RMCP_PLUS or data[5] == _PLAIN_MESSAGE:
            self.sessionless_data(data, peer)
        elif data[5] == _OPEN_REQUEST:
            self._open_session(data, peer)
        elif session := self._sessions.get(peer):
            session._handle_ipmi2_packet(bytearray(data))

    def _open_session(self, data: bytes, peer: Any) -> None:
        if data[_AUTH_ALGORITHM : _AUTH_ALGORITHM + 1] == bytes([_HMAC_SHA1]):
            self.sessionless_data(data, peer)
            self._sessions[peer] = ServerSession.bmc_handlers.pop(peer)[self.port]
            return
        # pyghmi would answer any offer with suite 3, which crashes a client that asked for 17.
        tag, session_id = data[_HEADER], data[_HEADER + 4 : _HEADER + 8]
        refusal = bytes([tag, _NO_CIPHER_SUITE_MATCH, 0, 0]) + session_id
        header = _RMCP + struct.pack("<BBIIH", _RMCP_PLUS, _OPEN_RESPONSE, 0, 0, len(refusal))
        self.serversocket.sendto(header + refusal, peer)

    def get_power_state(self) -> str:
        return "on" if self._chassis.powered else "off"

    def power_on(self) -> None:
        self._chassis.command("on")

    def power_off(self) -> None:
        self._chassis.command("off")

    def power_shutdown(self) -> None:
        self._chassis.command("soft")

    def power_cycle(self) -> None:
        self._chassis.command("cycle")

    def power_reset(self) -> None:
        self._chassis.command("reset")
