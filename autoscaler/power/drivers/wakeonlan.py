"""The wakeOnLan driver, which can only switch on."""

import re
import socket
import time

from autoscaler.api.power import WakeOnLan
from autoscaler.power import State, Unreached, Verb, endpoint, require_ability
from autoscaler.power.retry import EXCHANGE_TIMEOUT, within

# Nothing acknowledges a packet, and a sleeping card misses some.
PACKETS = 5
_PAUSE = 0.2


class WakeOnLanDriver:
    """Switches a machine on by sending it several magic packets over UDP."""

    def __init__(self, settings: WakeOnLan) -> None:
        self._settings = settings
        self._target = (settings.address, settings.port)
        self._packet = b"\xff" * 6 + bytes.fromhex(re.sub("[-:]", "", settings.mac)) * 16

    def check(self, verb: Verb) -> None:
        require_ability(self._settings, verb)

    def state(self) -> State | None:
        return None

    def send(self, verb: Verb) -> None:
        try:
            within(EXCHANGE_TIMEOUT, self._send_packets)
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "the name does not resolve"
            raise Unreached(
                f"no packet could be sent to {endpoint(*self._target)} ({cause}): "
                "set wakeOnLan.address to the broadcast address of a subnet that this node is on"
            ) from None

    def _send_packets(self) -> None:
        addresses = socket.getaddrinfo(*self._target, type=socket.SOCK_DGRAM)
        # IPv4 is preferred, because only it has broadcasts.
        family, kind, _, _, address = min(addresses, key=lambda entry: entry[0] != socket.AF_INET)
        with socket.socket(family, kind) as sender:
            sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, True)
            for count in range(PACKETS):
                time.sleep(_PAUSE if count else 0)
                sender.sendto(self._packet, address)

    def close(self) -> None:
        """Do nothing, since no socket stays open."""
