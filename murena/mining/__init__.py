"""The driver: rounds of refinement, sources of sums, residual views and updates."""
