"""One check for each model and pretraining task beyond the paper's."""
