"""Measures a grammar's default splits: `python -m experiments.grammars NAME TASK`."""

import resource
import sys
import time

import jflt
from jflt.runs.experiment import resolve

GRAMMARS = {
    "programs": """
        Block -> Statement Block | Statement
        Statement -> 'id' '=' Sum ';' | 'if' Test '{' Block '}' | 'while' Test '{' Block '}'
        Test -> Sum '<' Sum | 'not' Test
        Sum -> Sum '+' Term | Sum '-' Term | Term
        Term -> Term '*' Factor | Factor
        Factor -> 'id' | 'num' | '-' Factor | '(' Sum ')' | 'id' '(' Arguments ')' | 'id' '(' ')'
        Arguments -> Sum | Sum ',' Arguments
    """,
    "palindromes": "\n".join(f"S -> '{c}' S '{c}' | '{c}'" for c in "abcdefghij"),
    "middles": """
        S -> A | B | C
        A -> X A X | 'a'
        B -> X B X | 'b'
        C -> X C X | D
        D -> Y Y | 'c'
        Y -> 'a'|'b'|'c'
        X -> 'a'|'b'|'c'|'d'|'e'|'f'
    """,
    "ambiguous": "E -> E '+' E | E '*' E | '(' E ')' | 'x'",
}


def main(name: str, task: str) -> None:
    started = time.process_time()
    experiment = resolve(jflt.Config(jflt.grammar(GRAMMARS[name]), task=task))
    for split in experiment.splits():
        experiment.task.encode(split.words)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"{time.process_time() - started:.0f} s, {megabytes:.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
