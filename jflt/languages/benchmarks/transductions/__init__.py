"""The built-in transductions: two benchmarks, their arithmetic, and tasks with a scratchpad.

    chomsky.py              the 15 tasks of Delétang et al. (2023), named `chomsky-...`
    huang.py                the 8 tasks of Huang et al. (2025), named `huang-...`
    scratchpads.py          parity and addition with intermediate steps, named `scratchpad-...`
    binary_arithmetic.py    sums, products and square roots of binary numbers, for the benchmarks
    modular_arithmetic.py   expressions and equations modulo 5, for `chomsky.py`

A task is two functions. One answers a word, and raises `NoAnswerError` if that is no input. The
other draws inputs in NumPy, many at a time (see `sampling/transduction_inputs.py`).
"""
