"""From a language to arrays: splits of strings, their targets, and padded batches."""
