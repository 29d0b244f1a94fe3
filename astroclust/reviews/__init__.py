"""Making decisions by eye, doubts, known catalogs and follow-up targets.

The name is plural because `astroclust.review` is the public function.
"""
