"""What a model learned and where it breaks: constructions, probes, counterexamples, reports."""
