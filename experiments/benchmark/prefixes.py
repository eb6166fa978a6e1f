"""What sharing prefixes saves, on one core."""

from experiments.benchmark.report import Table, times
from experiments.benchmark.subject import Subject
from experiments.benchmark.timing import race


def measure() -> list[Table]:
    rows = []
    for lang in ("aa-star", "aaaa-star", "abab-star", "tomita-1", "tomita-2"):
        row = {"language": lang}
        for engine in ("xla", "fused"):
            epoch = race(
                {
                    share: Subject(lang, share=share, engine=engine, pos="sin").train
                    for share in (False, True)
                },
                3,
            )
            row[f"{engine}: apart"], row[f"{engine}: shared"] = (
                f"{epoch[s] * 1e3:,.1f}" for s in (False, True)
            )
            row[f"{engine}: gain"] = times(epoch[False] / epoch[True])
        rows.append(row)
    method = (
        "Milliseconds for an epoch of the default model with `sin`, with each string in a row of "
        "its own and with prefixes shared."
    )
    return [Table(title="Shared prefixes", method=method, rows=rows)]
