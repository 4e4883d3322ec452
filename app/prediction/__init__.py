"""Scoring rows on request."""
