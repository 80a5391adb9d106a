"""The model file."""

from engine.bundle.archive import Bundle

__all__ = ["Bundle"]
