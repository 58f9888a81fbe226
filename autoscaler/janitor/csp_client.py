"""An outside provider, as the janitor calls it."""

import asyncio
import ssl
import time
from pathlib import Path
from typing import Any

import grpc
from cryptography import x509

from autoscaler.api.claim import Action
from autoscaler.api.janitor_config import CspProvider
from autoscaler.janitor.policy.slots import FailedError, NotYetError
from autoscaler.janitor.slot_provider import Order
from autoscaler.provider.generated import janitor_pb2 as pb
from autoscaler.provider.generated.janitor_pb2_grpc import CSPProviderServiceStub
from autoscaler.runtime.address import Address

_CALL_SECONDS = 30
_PAUSE_SECONDS = 2
_PASSING = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.ABORTED,
)


def _read(file: str, key: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError as error:
        raise NotYetError(
            f"cannot read {file} ({error.strerror}): check janitor.config.cspProvider.{key}"
        ) from error


async def _whatever_it_shows(address: Address) -> tuple[bytes, str]:
    """gRPC cannot skip verification, so it is told to trust this certificate, under this name."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    async with asyncio.timeout(_CALL_SECONDS):
        _, writer = await asyncio.open_connection(address.host, address.port, ssl=context)
    shown = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    writer.transport.abort()
    certificate = x509.load_der_x509_certificate(shown)
    names = [
        str(name.value).replace("*", "any")
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.IPAddress)
    ]
    names += [
        str(n.value) for n in certificate.subject.get_attributes_for_oid(x509.OID_COMMON_NAME)
    ]
    return ssl.DER_cert_to_PEM_cert(shown).encode(), next(iter(names), address.host)


class OutsideProvider:
    """Calls are rare, so each has its own channel, with the authority and token of that moment."""

    def __init__(self, host: str, settings: CspProvider) -> None:
        self._host = host
        self._settings = settings
        self._trouble: dict[str, tuple[float, str]] = {}
        """For each node, until when the provider is left alone, and why."""

    async def send(self, order: Order) -> str:
        if order.action is Action.TERMINATE:
            request = pb.SendTerminateSignalRequest(node_name=order.node_name)
            return str((await self._call("SendTerminateSignal", request)).request_id)
        reboot = pb.SendRebootSignalRequest(
            node_name=order.node_name,
            cr_name=order.by.partition("/")[2],
            execution_deadline=order.deadline,
        )
        return str((await self._call("SendRebootSignal", reboot)).request_id)

    async def reboot_wait(self, node_name: str, request_id: str) -> str | None:
        request = pb.IsNodeReadyRequest(node_name=node_name, request_id=request_id)
        # The machine is on its way, whatever is wrong with a token just now.
        answer = await self._call("IsNodeReady", request, grpc.StatusCode.UNAUTHENTICATED)
        return None if answer.is_ready else f"the provider says that {node_name} is not back yet"

    async def _channel(self) -> grpc.aio.Channel:
        tls = self._settings.tls
        # Otherwise a new channel inherits the back-off of the last.
        options: list[tuple[str, Any]] = [("grpc.use_local_subchannel_pool", 1)]
        if not tls.enabled:
            return grpc.aio.insecure_channel(self._host, options)
        if tls.insecure:
            try:
                trusted, name = await _whatever_it_shows(Address.parse(self._host))
            except (OSError, ValueError) as error:
                raise NotYetError(f"no TLS with the provider at {self._host}: {error}") from error
            options.append(("grpc.ssl_target_name_override", name))
        else:
            trusted = _read(tls.ca_file, "tls.caSecretName")
        return grpc.aio.secure_channel(self._host, grpc.ssl_channel_credentials(trusted), options)

    async def _call(self, method: str, request: Any, *passing: grpc.StatusCode) -> Any:
        # Reporting an error brings another pass, and its words may differ each time.
        self._trouble = {k: v for k, v in self._trouble.items() if v[0] > time.monotonic()}
        if (key := request.node_name) in self._trouble:
            raise NotYetError(self._trouble[key][1])
        auth, metadata = self._settings.auth, []
        if auth.enabled:
            token = _read(auth.token_file, "auth").decode(errors="replace").strip()
            metadata.append(("authorization", f"Bearer {token}"))
        async with await self._channel() as channel:
            call = getattr(CSPProviderServiceStub(channel), method)  # type: ignore[no-untyped-call]
            try:
                return await call(request, metadata=metadata, timeout=_CALL_SECONDS)
            except grpc.aio.AioRpcError as error:
                told = f"{method} at {self._host}: {error.code().name}: {error.details()}"
                if error.code() not in (*_PASSING, *passing):
                    raise FailedError(told) from error
                self._trouble[key] = (time.monotonic() + _PAUSE_SECONDS, told)
                raise NotYetError(told) from error
