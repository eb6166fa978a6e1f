"""Every command, by name."""

from jflt.cli import languages, runs, sweeps

COMMANDS = {
    command.name: command
    for command in (
        runs.TRAIN,
        runs.EVAL,
        runs.PREDICT,
        sweeps.SWEEP,
        sweeps.TABLE,
        languages.LANGUAGES,
        languages.SAMPLE,
    )
}
