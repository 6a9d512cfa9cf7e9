"""The hash that stands for a text in model files and rules files, the same on any machine and in any release."""

import hashlib


def text_hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
