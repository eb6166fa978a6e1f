"""What sharing prefixes saves, on one core."""

from experiments.benchmark.measured import Measured, times
from experiments.benchmark.subject import Subject
from experiments.benchmark.timing import race


def measure() -> Measured:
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
    return Measured({"prefixes": rows})
