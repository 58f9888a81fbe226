"""Serves the cloud provider, with gRPC's health and reflection services."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import Counter

from autoscaler.kube.errors import ApiError
from autoscaler.provider.errors import RefusedError
from autoscaler.provider.generated import externalgrpc_pb2 as pb
from autoscaler.provider.service import CloudProvider
from autoscaler.runtime import metrics
from autoscaler.runtime.address import Address, StartupError
from autoscaler.runtime.certificates import Bundle, CertificateDirectory
from autoscaler.runtime.log import Logger
from autoscaler.state.cluster import Cluster

log = Logger("grpc-server")

SERVICE = pb.DESCRIPTOR.services_by_name["CloudProvider"]
GRACE_SECONDS = 3


def handler(
    cluster: Cluster,
    method: MethodDescriptor,
    answer: Callable[[Any], Awaitable[Message]],
    calls: Counter = metrics.RPCS,
    admit: "Callable[[grpc.aio.ServicerContext[Any, Any]], Awaitable[None]] | None" = None,
) -> "grpc.RpcMethodHandler[Any, Any]":
    """Wrap `answer` as an RPC handler that counts calls and turns errors into status codes.

    `admit` runs first, and may refuse a caller before anything is done or revealed.
    """
    parse = GetMessageClass(method.input_type).FromString
    succeeded = calls.labels(method.name, "OK")
    latency = metrics.RPC_SECONDS.labels(method.name)
    for fault in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL):
        calls.labels(method.name, fault.name)  # alerts need them to start at 0

    async def handle(request: bytes, context: "grpc.aio.ServicerContext[Any, Any]") -> Message:
        began = time.perf_counter()
        try:
            if admit:
                await admit(context)
            # An answer from a stale cache, such as a false target of 0, would wake machines.
            if problem := cluster.problem:
                raise RefusedError(grpc.StatusCode.UNAVAILABLE, problem)
            response = await answer(parse(request))
        except DecodeError:
            code, message = grpc.StatusCode.INVALID_ARGUMENT, f"not a {method.input_type.name}"
        except RefusedError as refusal:
            code, message = refusal.code, str(refusal)
        except ApiError as error:
            code, message = grpc.StatusCode.UNAVAILABLE, str(error)
        except Exception:
            log.exception("call failed", method=method.name)
            code, message = grpc.StatusCode.INTERNAL, "internal error: see the operator's log"
        else:
            succeeded.inc()
            return response
        finally:
            latency.observe(time.perf_counter() - began)
        calls.labels(method.name, code.name).inc()
        # The caches log their own trouble, once and not for every call.
        write_log = log.debug if cluster.problem else log.warning
        write_log("call refused", method=method.name, code=code.name, cause=message[:1024])
        return await context.abort(code, message[:1024])

    return grpc.unary_unary_rpc_method_handler(
        handle,
        response_serializer=GetMessageClass(method.output_type).SerializeToString,
    )


def reloading_tls(directory: Path, flag: str, server: str, mutual: bool) -> grpc.ServerCredentials:
    """Return credentials that pick up renewed certificates from the directory."""
    certificates = CertificateDirectory(directory, flag, mutual)
    metrics.CERTIFICATE_EXPIRY.labels(server).set_function(certificates.expiry)

    def configuration(bundle: Bundle) -> grpc.ServerCertificateConfiguration:
        pair = (bundle.key, bundle.certificate)
        return grpc.ssl_server_certificate_configuration([pair], bundle.client_ca)

    return grpc.dynamic_ssl_server_credentials(
        configuration(certificates.current()),
        lambda: configuration(certificates.current()),
        require_client_authentication=mutual,
    )


class GrpcServer:
    """The gRPC server that cluster-autoscaler connects to."""

    def __init__(
        self,
        cluster: Cluster,
        address: Address,
        cert_dir: Path | None,
        on_call: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_call` is told of each call to the cloud provider, also of one that is refused."""
        self._cluster = cluster
        self._health = health.aio.HealthServicer()
        # Without this, a second operator on the same port would silently get half the calls.
        self._server = server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])

        async def note_call(_: object) -> None:
            on_call()

        provider = CloudProvider(cluster)
        handlers = {
            method.name: handler(cluster, method, getattr(provider, method.name), admit=note_call)
            for method in SERVICE.methods
        }
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)]
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        reflection.enable_server_reflection(
            [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        try:
            if cert_dir:
                tls = reloading_tls(cert_dir, "--grpc-cert-dir", "grpc", mutual=True)
                server.add_secure_port(str(address), tls)
            else:
                server.add_insecure_port(str(address))
        except RuntimeError as error:
            raise StartupError(
                f"cannot listen on {address}: choose another --grpc-server-address"
            ) from error

    async def run(self) -> None:
        changed = asyncio.Event()
        self._cluster.on_freshness_change(changed.set)
        await self._publish_health()
        await self._server.start()
        try:
            while await changed.wait():
                changed.clear()
                await self._publish_health()
        finally:
            await self._health.enter_graceful_shutdown()
            await self._server.stop(GRACE_SECONDS)

    async def _publish_health(self) -> None:
        states = health_pb2.HealthCheckResponse
        for name in ("", SERVICE.full_name):
            await self._health.set(
                name, states.NOT_SERVING if self._cluster.problem else states.SERVING
            )
