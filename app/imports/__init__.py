"""Versions that were fitted elsewhere."""
