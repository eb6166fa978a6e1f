"""The built-in transductions: two benchmarks, and the arithmetic that some of their tasks need.

    chomsky.py              the 15 tasks of Delétang et al. (2023), named `chomsky-...`
    huang.py                the 8 tasks of Huang et al. (2025), named `huang-...`
    binary_arithmetic.py    sums, products and square roots of binary numbers, for both
    modular_arithmetic.py   expressions and equations modulo 5, for `chomsky.py`

A task is two functions. One answers a word, and raises `NoAnswerError` if that is no input. The
other draws inputs in NumPy, many at a time (see `sampling/transduction_inputs.py`).
"""
