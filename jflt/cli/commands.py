"""Every command, by name."""

from jflt.cli import languages, runs

COMMANDS = {
    command.name: command
    for command in (runs.TRAIN, runs.EVAL, runs.PREDICT, languages.LANGUAGES, languages.SAMPLE)
}
