"""Every command, by name."""

from jflt.cli import analysis, datasets, languages, predictions, runs, sweeps

COMMANDS = {
    command.name: command
    for command in (
        runs.TRAIN,
        runs.EVAL,
        predictions.PREDICT,
        sweeps.SWEEP,
        sweeps.TABLE,
        analysis.ANALYZE,
        languages.LANGUAGES,
        languages.SAMPLE,
        languages.DESCRIBE,
        datasets.AUDIT,
    )
}
