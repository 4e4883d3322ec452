"""Submitting jobs, and waiting for them."""
