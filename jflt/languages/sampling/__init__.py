"""Drawing strings at random: members, non-members, prefixes, and the inputs of transductions.

    samplers.py             `Sampler`, the interface, and `MemberSampler`, which most languages use
    census.py               counts and numbers the members of each length, to draw them uniformly
    proposals.py            the distributions with which the papers drew their strings
    brackets.py             the one such distribution that takes some mathematics: balanced brackets
    non_members.py          the negative examples for classification
    live_prefixes.py        strings with which some member starts, for state tracking
    transduction_inputs.py  the inputs of a transduction

Grammars have a sampler of their own, in `grammars/sampler.py`.

A seed must give the same strings in every release, because a stored run is compared with strings
that are drawn again. So a change here must keep the order of all calls to the random generator.
"""
