"""The libraries that the operator and `--help` leave unimported, and certificates' expiry."""

import math
import sys
from datetime import UTC, datetime, timedelta

import pytest

from autoscaler.install import pki
from autoscaler.runtime import expiry
from tests.builders import NOW
from tests.programs import assert_modules_exist, must

HEAVY = ["cel_expr_python", "cryptography", "jsonschema", "paramiko", "pyghmi"]
GENERATED_APIS = ["kubernetes.client.api.core_v1_api", "kubernetes.aio.client.api.core_v1_api"]
OPERATOR_ONLY = ["requests", "pydantic", "grpc", "aiohttp"]


async def imported(module):
    script = f"import sys, {module}; print(*sys.modules)"
    return set((await must(sys.executable, "-c", script)).split())


async def test_the_operator_imports_nothing_heavy_and_help_hardly_anything():
    assert_modules_exist(*HEAVY, *GENERATED_APIS, *OPERATOR_ONLY)
    assert (await imported("autoscaler.manager")).isdisjoint([*HEAVY, *GENERATED_APIS])
    assert (await imported("autoscaler.cli")).isdisjoint([*HEAVY, *OPERATOR_ONLY])


# From 2050 on, a certificate spells its dates another way.
@pytest.mark.parametrize("year", [2027, 2049, 2050, 2120])
def test_a_chain_expires_with_its_first_certificate(year):
    end = datetime(year, 3, 4, 5, 6, 7, tzinfo=UTC)
    issuer = pki.authority({}, "authority", end - timedelta(days=1))
    leaf = pki.leaf({}, "server", ["a"], issuer, NOW, end - NOW)
    assert expiry.of_chain(issuer["tls.crt"] + leaf["tls.crt"]) == end.timestamp()
    assert math.isnan(expiry.of_chain(leaf["tls.crt"][:200] + b"\n-----END"))
