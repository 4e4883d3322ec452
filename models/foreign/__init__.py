"""Models that other libraries fitted: reading their files, and putting them on our scorers."""
