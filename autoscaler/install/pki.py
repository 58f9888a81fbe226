"""Makes an authority and its certificates, as the files of a TLS Secret. It does no I/O."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Files = Mapping[str, bytes]
"""The contents of tls.crt, tls.key and ca.crt, by file name."""

_AUTHORITY_VALIDITY = timedelta(days=20 * 365)
# A machine with no clock battery starts in the past.
_BACKDATED = timedelta(hours=1)
_PEM = serialization.Encoding.PEM
_UNUSABLE = (KeyError, ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm)


def _load(files: Files) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    certificate = x509.load_pem_x509_certificate(files["tls.crt"])
    key = serialization.load_pem_private_key(files["tls.key"], None)
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise TypeError("not a key that we made")
    if key.public_key() != certificate.public_key():
        raise ValueError("the key is not the certificate's")
    return certificate, key


def _make(
    name: str,
    authority: Files | None,
    now: datetime,
    validity: timedelta,
    extensions: Sequence[x509.ExtensionType],
) -> Files:
    """Return a new key and certificate, signed by `authority`. With none, it is an authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    issuer, signer = _load(authority) if authority else (None, key)
    is_authority = issuer is None
    usage = x509.KeyUsage(
        True, False, False, False, False, is_authority, is_authority, False, False
    )
    builder = (
        x509.CertificateBuilder(
            issuer_name=issuer.subject if issuer else subject,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - _BACKDATED,
            not_valid_after=now + validity,
        )
        .add_extension(
            x509.BasicConstraints(ca=is_authority, path_length=0 if is_authority else None), True
        )
        .add_extension(usage, True)
    )
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(extension, False)
    certificate = builder.sign(signer, hashes.SHA256()).public_bytes(_PEM)
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return {
        "tls.crt": certificate,
        "tls.key": key.private_bytes(_PEM, *plain),
        "ca.crt": authority["tls.crt"] if authority else certificate,
    }


def _is_current(files: Files, authority: Files, now: datetime, validity: timedelta) -> bool:
    """Whether the files are valid, from this authority, and in their first two thirds of life."""
    try:
        certificate, _ = _load(files)
        certificate.verify_directly_issued_by(_load(authority)[0])
    except _UNUSABLE:
        return False
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    return start <= now < start + min(end - start, validity) * 2 / 3


def authority(stored: Files, name: str, now: datetime) -> Files:
    """Return the `stored` authority unless it is invalid or due for renewal, else a new one."""
    if _is_current(stored, stored, now, _AUTHORITY_VALIDITY):
        return stored
    return _make(name, None, now, _AUTHORITY_VALIDITY, ())


def _hosts(files: Files) -> list[str]:
    extensions = (extension.value for extension in _load(files)[0].extensions)
    return [
        host
        for extension in extensions
        if isinstance(extension, x509.SubjectAlternativeName)
        for host in extension.get_values_for_type(x509.DNSName)
    ]


def leaf(
    stored: Files, name: str, hosts: list[str], issuer: Files, now: datetime, validity: timedelta
) -> Files:
    """Return the `stored` certificate if it is still right, else a new one from `issuer`.

    With `hosts` it is a server's, and with none a client's. No certificate can be used as both.
    """
    if _is_current(stored, issuer, now, validity) and _hosts(stored) == hosts:
        return {**stored, "ca.crt": issuer["tls.crt"]}
    if not hosts:
        client = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        return _make(name, issuer, now, validity, [client])
    server = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    names = x509.SubjectAlternativeName(map(x509.DNSName, hosts))
    return _make(name, issuer, now, validity, [server, names])
