"""The 18 languages of FLaRe (Butoi et al., 2025), with samplers that draw as theirs do."""
