"""Randomness that depends on what it is for, never on what ran before."""

import hashlib


def derive_seed(*purpose: int | str) -> int:
    """A 63-bit seed for a purpose such as `(seed, "augment", round, epoch, frame_id)`."""
    digest = hashlib.blake2b("\0".join(map(str, purpose)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
