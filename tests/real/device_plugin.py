"""A device plugin that offers one nvidia.com/gpu. It runs as a pod, in the product's image."""

import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

DIRECTORY = Path("/var/lib/kubelet/device-plugins")


def message(*fields):
    """A protocol buffer whose fields, numbered from 1, are all short strings or messages."""
    return b"".join(
        bytes([number * 8 + 2, len(field)]) + field for number, field in enumerate(fields, 1)
    )


def list_and_watch(_, context):
    ended = threading.Event()
    context.add_callback(ended.set)
    yield message(message(b"card-0", b"Healthy"))
    ended.wait()


def serve(endpoint):
    """Serve until a kubelet that restarts removes the socket."""
    server = grpc.server(ThreadPoolExecutor())
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: message()),
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: message(message())),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
    }
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server.add_generic_rpc_handlers([handler])
    server.add_insecure_port(f"unix://{endpoint}")
    server.start()
    try:
        authority = [("grpc.default_authority", "localhost")]
        with grpc.insecure_channel(f"unix://{DIRECTORY}/kubelet.sock", authority) as kubelet:
            request = message(b"v1beta1", endpoint.name.encode(), b"nvidia.com/gpu")
            kubelet.unary_unary("/v1beta1.Registration/Register")(request, wait_for_ready=True)
        while endpoint.exists():
            time.sleep(1)
    finally:
        server.stop(None)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    while True:
        serve(DIRECTORY / f"{socket.gethostname()}.sock")
