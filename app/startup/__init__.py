"""What `serve` and `worker` both do before they start."""
