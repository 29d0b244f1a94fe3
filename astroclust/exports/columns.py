from astroclust.column_table import MEMBERSHIPS, Meaning, describe

__all__ = ["MEMBERSHIPS", "Meaning", "describe"]
