"""Keeping the allocator from handing back, after each batch, what the next one needs."""


def keep_freed_memory() -> None:
    """glibc keeps twice the largest mapped block that has been freed: see mallopt(3)."""
    bytes(2 << 20)
