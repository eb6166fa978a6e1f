"""A Transformer against an LSTM on MQAR and RegBench; see docs/results/in-context.md."""
