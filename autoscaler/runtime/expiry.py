"""Reads when certificates expire, for the metric that warns of it."""

import math

from cryptography import x509


def of_chain(pem: bytes) -> float:
    """Return the chain's earliest expiry as a Unix time, or NaN if it cannot be read."""
    try:
        chain = x509.load_pem_x509_certificates(pem)
    except (ValueError, x509.InvalidVersion):
        return math.nan
    return min(certificate.not_valid_after_utc for certificate in chain).timestamp()
