"""The baseline: the operator's libraries with none of its code, and canned replies.

python -m benchmarks.bare GRPC_ADDRESS KUBECONFIG CERTIFICATE_DIRECTORY
"""

import asyncio
import ssl
import sys

import grpc
import jsonschema
import pydantic
from aiohttp import web
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from kubernetes.aio import config
from prometheus_client.aiohttp import make_aiohttp_handler

from autoscaler.provider.generated import externalgrpc_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["CloudProvider"]


async def canned(request: bytes, context: object) -> bytes:
    """Answer any call with an empty message."""
    return b""


async def main(address: str, kubeconfig: str, certificates: str) -> None:
    """Use each library once, so that it takes its memory, and then serve gRPC."""
    models = [pydantic.create_model(f"M{n}", name=(str, ""), size=(int, 0)) for n in range(40)]
    jsonschema.validate({}, models[0].model_json_schema())

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{certificates}/tls.crt", f"{certificates}/tls.key")
    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler())
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()

    server = grpc.aio.server()
    handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(canned)
    handlers = dict.fromkeys(SERVICE.methods_by_name, handler)
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)]
    )
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    reflection.enable_server_reflection([SERVICE.full_name], server)
    server.add_insecure_port(address)
    async with await config.new_client_from_config(kubeconfig) as client:
        await client.call_api("GET", f"{client.configuration.host}/version")
        await server.start()
        await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
