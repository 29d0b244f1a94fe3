"""Methods that work on velocities."""
