"""The search for one Transformer recipe that beats the paper's on its counter languages."""
