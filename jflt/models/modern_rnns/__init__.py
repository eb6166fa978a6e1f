"""Today's recurrent architectures: an embedding, a stack of pre-norm residual blocks, a readout.

Read the first three files before the models, which are thin layers over them.

- `base.py` has `Block`, the class to subclass, and `ModernRnn`, the model that stacks blocks.
- `layers.py` has what blocks share within a position: dense layers, norms, gated feed-forward
  networks, and the step sizes and decays of the Mamba family.
- `across_time.py` has what they share across positions: the linear recurrence and the short
  convolution, each for whole rows and for one step of decoding.

Each other file is one `--model`: `mamba.py`, `mamba2.py`, `mamba3.py`, `gla.py`,
`gated_deltanet.py`, `rwkv7.py`, `mlstm.py`, `slstm.py` and `mingru.py`. All but the sLSTM run on
`jflt.ops.linear_recurrence`. So does `deltanet.py`, which is not a block, but takes the place of
attention in a Transformer.

Unlike the other built-in models, these lay activations out as [batch, time, features], because that
is how the operator takes them. So they use the norms of `layers.py`, not of `models/layers/`.
"""
