"""What training leaves behind: a model, its scorer and its calibration."""
