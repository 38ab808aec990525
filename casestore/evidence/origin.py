"""The record of where an explanation's search was made, in the form that may be kept."""

from __future__ import annotations

from dataclasses import replace
from typing import Any


def without_categories(origin: Any) -> Any:
    """Drop the space's lists of categories: they describe other cases, and outlive an erasure."""
    codings = [replace(c, categories=c.categories and {}) for c in origin.codings]
    return origin._replace(codings=codings)
