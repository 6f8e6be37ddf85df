"""Refusing work that would not fit, before anything is allocated."""

GIB = 2**30


def check_memory(n_bytes: float, limit: float, cure: str) -> None:
    if n_bytes > limit * GIB:
        raise MemoryLimitError(
            f"This needs about {n_bytes / GIB:.3g} GiB of memory, over "
            f"memory_limit={limit:g} (GiB). {cure}, or raise memory_limit."
        )


class MemoryLimitError(MemoryError, ValueError):
    """The computation would need more memory than ``memory_limit`` allows."""
