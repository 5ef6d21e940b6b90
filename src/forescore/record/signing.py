"""The site's Ed25519 key, and the documents that it signs."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

Json = dict[str, Any]

_encoder = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def format_canonical_json(value: Any) -> str:
    """Return the encoding that is hashed or signed: ASCII JSON with sorted keys and no spaces."""
    return _encoder.encode(value)


@dataclass(frozen=True)
class SigningKey:
    private: Ed25519PrivateKey

    @classmethod
    def generate(cls) -> Self:
        return cls(Ed25519PrivateKey.generate())

    @classmethod
    def from_pem(cls, pem: str) -> Self:
        private = serialization.load_pem_private_key(pem.encode(), password=None)
        assert isinstance(private, Ed25519PrivateKey)
        return cls(private)

    @property
    def pem(self) -> str:
        return self.private.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode()

    @cached_property
    def public(self) -> str:
        return self.private.public_key().public_bytes_raw().hex()

    def sign(self, statement: Json) -> Json:
        """Return `statement` with the public `key`, and a `signature` over all other members."""
        keyed = statement | {"key": self.public}
        return keyed | {"signature": self.private.sign(format_canonical_json(keyed).encode()).hex()}

    def sign_as_text(self, statement: Json, **encoded: str) -> str:
        """Return `sign(statement)` as JSON, with further members whose values are `encoded` as canonical JSON."""
        members = {name: format_canonical_json(value) for name, value in (statement | {"key": self.public}).items()}
        body = ",".join(f'"{name}":{text}' for name, text in sorted((members | encoded).items()))
        signature = self.private.sign(f"{{{body}}}".encode()).hex()
        return f'{{{body},"signature":"{signature}"}}'


def is_signed(document: Json) -> bool:
    """Return whether `signature` is valid for the rest of `document` under its `key`."""
    statement = {name: value for name, value in document.items() if name != "signature"}
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(document["key"]))
        key.verify(bytes.fromhex(document["signature"]), format_canonical_json(statement).encode())
    except (InvalidSignature, ValueError):
        return False
    return True
