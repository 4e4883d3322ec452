"""Training as a plan of pure tasks: splits, fits, calibration, thresholds and warnings."""
