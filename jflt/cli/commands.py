"""Every command, by name."""

from jflt.cli import analysis, datasets, languages, runs, sweeps

COMMANDS = {
    command.name: command
    for command in (
        runs.TRAIN,
        runs.EVAL,
        runs.PREDICT,
        sweeps.SWEEP,
        sweeps.TABLE,
        analysis.ANALYZE,
        languages.LANGUAGES,
        languages.SAMPLE,
        languages.DESCRIBE,
        datasets.AUDIT,
    )
}
