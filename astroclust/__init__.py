"""Confirm galaxy cluster candidates, and find the members of nearby clusters.

Unless a function says otherwise, these keywords mean the same wherever they appear.

Parameters
----------
db
    The catalog's path. The default is $ASTROCLUST_DB, else ./astroclust.db.
run
    A run's number. The default is the latest run.
workers, scheduler, progress
    As in `RunOptions`.
"""

import lazy_loader

# The public names are listed in __init__.pyi and load on first use, so the CLI starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
