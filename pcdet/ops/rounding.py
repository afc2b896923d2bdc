"""Rounding of sizes. Triton's own helpers take ten microseconds a call."""


def blocks(count: int, size: int) -> int:
    """How many blocks of that size hold `count` items."""
    return -(-count // size)


def round_up(count: int, size: int) -> int:
    return blocks(count, size) * size


def power_of_two(count: int) -> int:
    """The least that is at least `count`."""
    return 1 << (count - 1).bit_length()
