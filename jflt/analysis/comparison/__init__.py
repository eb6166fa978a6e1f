"""Sets models side by side: `compare` and `bench`."""
