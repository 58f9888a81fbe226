"""The janitor's gRPC client for the outside provider at janitor.config.cspProviderHost."""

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
_TRANSIENT = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.ABORTED,
)


def _read(file: str, key: str) -> bytes:
    """Return the file's content. `key` is the setting to name if the file cannot be read."""
    try:
        return Path(file).read_bytes()
    except OSError as error:
        raise NotYetError(
            f"cannot read {file} ({error.strerror}): check janitor.config.cspProvider.{key}"
        ) from error


async def _fetch_certificate(address: Address) -> tuple[bytes, str]:
    """Return the server's certificate as PEM, unverified, and a name that it is valid for.

    gRPC cannot skip verification, so `tls.insecure` makes it trust this certificate and name.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    async with asyncio.timeout(_CALL_SECONDS):
        _, writer = await asyncio.open_connection(address.host, address.port, ssl=context)
    der = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    writer.transport.abort()
    certificate = x509.load_der_x509_certificate(der)
    names = [
        str(name.value).replace("*", "any")
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.IPAddress)
    ]
    names += [
        str(attribute.value)
        for attribute in certificate.subject.get_attributes_for_oid(x509.OID_COMMON_NAME)
    ]
    return ssl.DER_cert_to_PEM_cert(der).encode(), next(iter(names), address.host)


class OutsideProvider:
    """Reboots and terminates machines through a CSPProviderService.

    Calls are rare, so each opens its own channel, and reads the current CA and token from disk.
    """

    def __init__(self, host: str, settings: CspProvider) -> None:
        self._host = host
        self._settings = settings
        self._paused: dict[str, tuple[float, str]] = {}
        """For each node, the time before which no call is made, and the error that caused that."""

    async def send(self, order: Order) -> str:
        if order.action is Action.TERMINATE:
            request = pb.SendTerminateSignalRequest(node_name=order.node_name)
            return str((await self._call("SendTerminateSignal", request)).request_id)
        reboot = pb.SendRebootSignalRequest(
            node_name=order.node_name,
            cr_name=order.operation_name,
            execution_deadline=order.deadline,
        )
        return str((await self._call("SendRebootSignal", reboot)).request_id)

    async def reboot_wait(self, node_name: str, request_id: str) -> str | None:
        request = pb.IsNodeReadyRequest(node_name=node_name, request_id=request_id)
        # The machine is already rebooting, so a token that is refused now must not fail the reboot.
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
                trusted, name = await _fetch_certificate(Address.parse(self._host))
            except (OSError, ValueError) as error:
                raise NotYetError(
                    f"cannot open a TLS connection to the provider at {self._host}: {error}"
                ) from error
            options.append(("grpc.ssl_target_name_override", name))
        else:
            trusted = _read(tls.ca_file, "tls.caSecretName")
        return grpc.aio.secure_channel(self._host, grpc.ssl_channel_credentials(trusted), options)

    async def _call(self, method: str, request: Any, *also_transient: grpc.StatusCode) -> Any:
        """Call the provider. Raise NotYetError for a transient error, or else FailedError.

        `also_transient` adds to the status codes that count as transient.
        """
        # Writing an error to the status triggers another reconcile, and the error's text may differ
        # each time. Without a pause, that would be a busy loop.
        self._paused = {
            node: pause for node, pause in self._paused.items() if pause[0] > time.monotonic()
        }
        if (key := request.node_name) in self._paused:
            raise NotYetError(self._paused[key][1])
        auth, metadata = self._settings.auth, []
        if auth.enabled:
            token = _read(auth.token_file, "auth").decode(errors="replace").strip()
            metadata.append(("authorization", f"Bearer {token}"))
        async with await self._channel() as channel:
            call = getattr(CSPProviderServiceStub(channel), method)  # type: ignore[no-untyped-call]
            try:
                return await call(request, metadata=metadata, timeout=_CALL_SECONDS)
            except grpc.aio.AioRpcError as error:
                message = f"{method} at {self._host}: {error.code().name}: {error.details()}"
                if error.code() not in (*_TRANSIENT, *also_transient):
                    raise FailedError(message) from error
                self._paused[key] = (time.monotonic() + _PAUSE_SECONDS, message)
                raise NotYetError(message) from error
