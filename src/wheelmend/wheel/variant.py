"""Variants: the parts of a channel that hold one kind of build each, such as `cu130`."""

import re

TOP_LEVEL = "none"
"""The variant of the wheels that belong to no such part."""


def variant_as_typed(word: str) -> str:
    """Normalizes a typed variant. A bare number is a ROCm version, as in `--rocm 7.2`."""
    variant = word.lower().strip("/")
    return f"rocm{variant}" if re.fullmatch(r"\d+(\.[\d*]+)+", variant) else variant
