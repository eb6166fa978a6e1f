"""Is a network right on every string? docs/proofs.md explains the three methods."""
