"""The Oddsmith service."""
