"""Comparing candidates on a labelled dataset."""
