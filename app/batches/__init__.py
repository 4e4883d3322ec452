"""Scoring a stored dataset into a file."""
