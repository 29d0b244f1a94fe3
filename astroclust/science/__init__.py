"""The science, as functions of arrays.

Plugins may use the modules listed here, and of each module the names in its own `__all__`.
"""

__all__ = ["density", "dynamics", "scaling", "spectroscopy", "substructure"]
