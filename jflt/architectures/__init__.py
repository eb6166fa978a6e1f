"""What `--model`, `--pos` and `--model_args` may be. JAX is imported only by a user's own model."""
