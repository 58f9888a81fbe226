"""Replays cluster-autoscaler's idle loop, from a process that has nothing else to do."""

import asyncio
import multiprocessing
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import grpc

from autoscaler.api.core import Node
from autoscaler.lab.standin import as_sent
from autoscaler.provider.generated import externalgrpc_pb2 as pb
from benchmarks.objects import GROUP

Calls = list[tuple[str, bytes]]

_SERVICE = pb.DESCRIPTOR.services_by_name["CloudProvider"].full_name
_PER_GROUP = ("Nodes", "TemplateNodeInfo", "TargetSize", "GetOptions")


def idle_loop(nodes: Iterable[Node]) -> Calls:
    """Return the calls of one scan in which cluster-autoscaler has nothing to do.

    It makes two calls, then four for each group, three for each sleeping node and five for any
    other.
    """
    # Each of these requests begins with the group's id.
    group = pb.NodeGroupNodesRequest(id=GROUP).SerializeToString()
    calls = [("Refresh", b""), ("NodeGroups", b""), *((f"NodeGroup{m}", group) for m in _PER_GROUP)]
    for node in nodes:
        request = pb.NodeGroupForNodeRequest(node=as_sent(node)).SerializeToString()
        calls += [("NodeGroupForNode", request)] * (5 if node.ready else 3)
    return calls


@cache
def _channel(address: str) -> grpc.Channel:
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


def _replay(address: str, calls: Calls, while_exists: Path | None) -> list[float]:
    methods: dict[str, grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {
        name: _channel(address).unary_unary(f"/{_SERVICE}/{name}") for name, _ in calls
    }
    seconds: list[float] = []
    while not seconds or (while_exists and while_exists.exists()):
        for name, request in calls:
            began = time.perf_counter()
            methods[name](request, timeout=30, wait_for_ready=True)
            seconds.append(time.perf_counter() - began)
    return seconds


class Caller(ProcessPoolExecutor):
    """A separate process that makes gRPC calls and times them."""

    def __init__(self) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))

    def replay(
        self, address: str, calls: Calls, while_exists: Path | None = None
    ) -> asyncio.Future[list[float]]:
        """Return the seconds that each call took, repeating until `while_exists` is deleted."""
        return asyncio.wrap_future(self.submit(_replay, address, calls, while_exists))
