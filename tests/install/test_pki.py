"""When a certificate is kept, and when it is made anew."""

from datetime import timedelta

import pytest

from autoscaler.install import pki
from tests.builders import NOW

YEAR = timedelta(days=360)
AUTHORITY = pki.authority({}, "authority", NOW)
HELD = pki.leaf({}, "server", ["a.svc"], AUTHORITY, NOW, YEAR)


def kept(held=HELD, hosts=("a.svc",), issuer=AUTHORITY, days=0, validity=YEAR):
    now = NOW + timedelta(days=days)
    return pki.leaf(held, "server", list(hosts), issuer, now, validity) == held


def test_a_certificate_is_renewed_after_two_thirds_of_its_life():
    assert [kept(days=days) for days in (-1, 0, 239, 240)] == [False, True, True, False]
    assert not kept(days=30, validity=timedelta(days=30))


@pytest.mark.parametrize(
    "change",
    [
        {"held": {**HELD, "tls.crt": b"?"}},
        {"held": {**HELD, "tls.key": AUTHORITY["tls.key"]}},
        {"held": {"tls.crt": HELD["tls.crt"]}},
        {"hosts": ["b.svc"]},
        {"issuer": pki.authority({}, "authority", NOW)},
    ],
)
def test_one_that_is_damaged_or_foreign_is_replaced(change):
    assert not kept(**change)


def test_the_authority_outlasts_its_certificates():
    assert pki.authority(AUTHORITY, "authority", NOW + 10 * YEAR) == AUTHORITY
    assert pki.authority(AUTHORITY, "authority", NOW + 15 * YEAR) != AUTHORITY
