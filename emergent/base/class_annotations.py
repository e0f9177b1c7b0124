"""Reads a class's annotations, whether they are deferred or written as strings."""

from annotationlib import Format, ForwardRef, get_annotations
from contextlib import suppress
from typing import Any


def evaluate_annotations(cls: type) -> dict[str, Any]:
    """Return the annotations of ``cls`` without its bases'. An undefined name stays a string or a `ForwardRef`."""
    annotations = get_annotations(cls, format=Format.FORWARDREF)
    for name, annotation in annotations.items():
        if isinstance(annotation, str):
            with suppress(Exception):  # The string may be any expression.
                annotations[name] = ForwardRef(annotation, owner=cls).evaluate()
    return annotations
