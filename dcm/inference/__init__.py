"""Variational Laplace, the search for modes and model reduction. Nothing here knows neurons."""
