"""Batching rules. Each turns a mapped call into a call with a larger batch."""

from warpbox._vmap import boxes, images, points  # noqa: F401
