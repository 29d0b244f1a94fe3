"""Defaults that the Python API and the CLI share. Importing this costs nothing."""

VIRGO_METHOD = "phase-space"
CLUSTER_METHOD = "matched-filter"
N_RANDOMS = 10_000
#: Random positions keep this far from a candidate that the sky was cut out round.
CLEARANCE_ARCMIN = 2.0
MAX_P_FALSE = 0.05
H0 = 70.0
OMEGA_M = 0.3
