"""The 18 languages of FLaRe (Butoi et al., 2025), with samplers that draw as theirs do.

    catalogue.py            the 18 languages by name, and the settings of their runs
    random_walks.py         FLaRe's sampler for its regular languages
    copies.py               languages whose second half repeats the first, perhaps rearranged
    stack_manipulation.py   a stack, operations on it, and the stack that results
    binary_equations.py     true sums, products and square roots of binary numbers

The machines that other benchmarks share are one folder up.
"""
