"""Nearest-neighbour search and prediction."""
