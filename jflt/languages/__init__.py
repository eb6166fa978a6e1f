"""What a language is: machines, the catalogue and samplers. Nothing here imports JAX."""
