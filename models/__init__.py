"""The numerical core: encoders, families, scorers, resampling and reports."""
