"""What the core does with velocities: in `virgo`, `dynamics` and `cluster`."""
