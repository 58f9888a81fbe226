"""How the client reaches the API server."""

import asyncio

import pytest

from autoscaler.kube.client import Client
from autoscaler.kube.errors import ApiError
from autoscaler.lab import HOST
from autoscaler.lab.pki import write_kubeconfig


async def version(kubeconfig):
    async with Client.connect(kubeconfig) as client:
        return (await client.get("/version"))["major"]


async def test_the_proxy_variables_are_honoured(plane, monkeypatch):
    asked = []

    async def refuse(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()

    port = plane.sandbox.free_port()
    async with await asyncio.start_server(refuse, HOST, port):
        monkeypatch.setenv("https_proxy", f"http://{HOST}:{port}")
        monkeypatch.setenv("no_proxy", "example.com")
        with pytest.raises(ApiError, match="403"):
            await version(plane.kubeconfig)
        monkeypatch.setenv("no_proxy", HOST)
        assert await version(plane.kubeconfig) == "1"
    assert asked == [[b"CONNECT", f"{HOST}:{plane.port}".encode()]]


async def test_a_netrc_does_not_get_in_the_way_of_a_token(plane, tmp_path, monkeypatch):
    _, token, _ = await plane.kubectl("create", "token", "default")
    credentials = {"token": token.strip()}
    file = write_kubeconfig(tmp_path, plane.url, plane.authority.pem.decode(), credentials, "")
    (tmp_path / "netrc").write_text("default login anonymous password none\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert await version(file) == "1"
