"""Geometry, pixels, coverage and cosmology.

Plugins may use the modules listed here, and of each module the names in its own `__all__`.
"""

__all__ = ["cosmology", "coverage", "geometry", "limits", "maps", "pixels"]
