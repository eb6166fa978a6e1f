"""Every command, by name."""

from jflt.cli import analysis, comparisons, datasets, languages, predictions, proofs, runs, sweeps

COMMANDS = {
    command.name: command
    for command in (
        runs.TRAIN,
        runs.EVAL,
        predictions.PREDICT,
        sweeps.SWEEP,
        sweeps.TABLE,
        comparisons.BENCH,
        comparisons.COMPARE,
        analysis.ANALYZE,
        proofs.PROVE,
        proofs.EXTRACT,
        languages.LANGUAGES,
        languages.SAMPLE,
        languages.DESCRIBE,
        datasets.AUDIT,
    )
}
