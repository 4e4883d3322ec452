"""What all numerical code stands on: arrays, errors, kernels, threads and the stored format."""
