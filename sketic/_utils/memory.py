"""Refusing work that would not fit, before anything is allocated."""

GIB = 2**30


def check_memory(
    n_bytes: float, limit: float, cure: str, is_fixed: bool = False
) -> None:
    """``is_fixed`` is for callers that have no ``memory_limit`` to raise."""
    if n_bytes > limit * GIB:
        rest = f"memory_limit={limit:g} (GiB). {cure}, or raise memory_limit."
        if is_fixed:
            rest = f"the limit of {limit:g} GiB. {cure}."
        raise MemoryLimitError(
            f"This needs about {n_bytes / GIB:.3g} GiB of memory, over {rest}"
        )


class MemoryLimitError(MemoryError, ValueError):
    """The computation would need more memory than ``memory_limit`` allows."""
