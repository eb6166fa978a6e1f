"""What a model is asked about a string, and how its outputs are judged.

A task draws strings, turns them into tokens, targets and weights, and reads a model's outputs back.
The layers above this folder work on those arrays. Importing the folder needs no JAX.

Read these first:

    task.py             `Task`, the base class, and `Batch`, the arrays that it makes.
    rows.py             The tokens that a model reads, and how a string is laid out in a row.
    objectives.py       The outputs of a model, their loss, and when they count as right.
    catalogue.py        The registry of the tasks that `--task` may name.

Each task has one file:

    next_symbols.py     After each symbol, which symbols may follow? This is the default.
    state.py            After each symbol, which state has the minimal automaton reached?
    classify.py         Is the whole string a member? `trivial_rules.py` has its baseline.
    transduce.py        What is the answer to this input? `answer_styles.py` has ways to give it.
    tokens.py           What is the target at each position that has one?
    language_model.py   GPT's pretraining.
    masked_lm.py        BERT's pretraining.
    permuted_lm.py      XLNet's pretraining.

The last three share `pretraining.py`, and `floors.py` computes the lowest loss that they allow.
`heads.py` trains one task on several languages at once, with one network.
"""
