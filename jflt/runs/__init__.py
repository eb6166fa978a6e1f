"""What is stored: run folders, with their Orbax checkpoints and result files."""
