"""A user's own Flax module as a model: its spec, its adapters, and its checks."""
