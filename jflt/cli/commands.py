"""Every command, by name."""

from jflt.cli import analysis, datasets, languages, predictions, proofs, runs, sweeps

COMMANDS = {
    command.name: command
    for command in (
        runs.TRAIN,
        runs.EVAL,
        predictions.PREDICT,
        sweeps.SWEEP,
        sweeps.TABLE,
        analysis.ANALYZE,
        proofs.PROVE,
        proofs.EXTRACT,
        languages.LANGUAGES,
        languages.SAMPLE,
        languages.DESCRIBE,
        datasets.AUDIT,
    )
}
