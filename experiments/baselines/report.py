"""Writes the page of the baselines, and the README's figure."""

from pathlib import Path

from experiments import members, records
from jflt._base import drawing
from jflt._base.parsing import Record
from jflt._base.tables import markdown
from jflt.analysis.comparison import baselines, figure, output
from jflt.analysis.comparison.score_table import ScoreTable


def page(stored: list[Record], lacking: int) -> str:
    rows = [row for baseline in stored for row in baseline["rows"]]
    runs = [
        (
            baseline["label"],
            baseline["command"],
            baseline["commit"],
            f"{baseline['cpu_seconds'] / 60:.1f}",
        )
        for baseline in stored
    ]
    refused = [
        baseline["rows"][0]["skipped"]
        for baseline in stored
        if all(r["skipped"] for r in baseline["rows"])
    ]
    return (
        (Path(__file__).parent / "page.md")
        .read_text()
        .format(
            count=len(stored),
            lacking=f" Another {lacking} have not been run yet." if lacking else "",
            table=output.markdown(ScoreTable(rows, "accuracy", None)),
            refused="".join(f"\n- {reason}" for reason in refused),
            runs=markdown(("baseline", "command", "commit", "CPU minutes"), runs),
            hours=f"{members.cpu_hours(stored):.1f}",
        )
    )


def write(stored: list[Record], lacking: int) -> None:
    (records.DOCS / "baselines.md").write_text(page(stored, lacking))
    main = [
        row
        for label in baselines.MAIN
        for baseline in stored
        if baseline["label"] == label
        for row in baseline["rows"]
    ]
    with drawing.style():
        png = drawing.rendered(figure.length_curves(ScoreTable(main, "accuracy", None)), "png", 110)
    (records.DOCS / "figures" / "baselines.png").write_bytes(png)
