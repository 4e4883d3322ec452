"""From rows to answers with one version. It knows nothing of HTTP or SQL."""
