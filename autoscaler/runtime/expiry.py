"""Reads when certificates expire, for the metric that warns of it."""

import math

# cryptography could do this too, but importing it would cost the operator 8 MiB.
from asn1crypto import pem as armor
from asn1crypto.x509 import Certificate


def of_chain(pem: bytes) -> float:
    """Return the chain's earliest expiry as a Unix time, or NaN if it cannot be read."""
    try:
        blocks = armor.unarmor(pem, multiple=True)
        chain = [Certificate.load(der) for kind, _, der in blocks if kind == "CERTIFICATE"]
        return float(min(certificate.not_valid_after for certificate in chain).timestamp())
    except ValueError:
        return math.nan
