"""Joins a network, a recording and variational Laplace into fits."""
