"""Making decisions by eye, and the doubts that call for one.

The name is plural because `astroclust.review` is the public function.
"""
