"""Context-free grammars as languages: their notation, a parser and a sampler.

    grammar.py       `Grammar`, a list of rules, and what can be told from the rules alone
    notation.py      reads a grammar from text in NLTK's notation
    parser.py        a `Machine` for any grammar, which gives membership and the next symbols
    normal_form.py   the grammar in Chomsky normal form, with weights
    derivations.py   from that form, the weight of each length; draws or lists members of a length
    sampler.py       the `Sampler` on top of that, and `GrammarMachine`, which a `Language` holds

So there are two paths from a `Grammar`. The parser labels strings, and the last three files draw
them.
"""
