"""The matched filter."""

from .method import MatchedFilter

__all__ = ["MatchedFilter"]
