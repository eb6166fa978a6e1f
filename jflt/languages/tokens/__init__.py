"""Token tasks: "these tokens, these targets, and only some positions count".

    examples.py     `Example`, a string that carries its targets, and `Drawn`, a batch of them
    source.py       `TokenSource`, which draws them. A built-in task is one subclass
    sampler.py      Draws the examples of a split, or of fresh batches, from a source
    token_task.py   `TokenTask`, which makes a source usable wherever a language is

`custom/token_tasks.py` makes a source from a user's function, and `tasks/tokens.py` turns examples
into batches.
"""
