"""What served versions see and answer, and how right they turn out to be."""
