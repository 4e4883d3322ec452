"""From a request to a new version."""
