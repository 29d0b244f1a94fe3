"""Decisions by eye, doubts, the cross-match and follow-up targets.

The name is plural because `astroclust.review` is the public function.
"""
