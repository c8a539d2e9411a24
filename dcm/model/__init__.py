"""Networks, neural masses, their integrators, and dipoles."""
