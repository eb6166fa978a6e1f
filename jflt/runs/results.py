"""The result document: what `train --json` prints and `result.json` holds."""

import json
from typing import Any

from jflt.architectures.naming import fingerprint_of
from jflt.config import Config, settings
from jflt.member import Member, bin_accuracies
from jflt.runs.files import FORMAT


def stored_settings(config: Config) -> dict[str, Any]:
    """With lists for tuples, as they are when read back."""
    return json.loads(
        json.dumps(settings(config, "data", "model", "recipe", "ensemble"), default=str)
    )


def summarize(
    config: Config, splits: list[dict[str, Any]], parameters: int, members: list[Member]
) -> dict[str, Any]:
    engines = sorted({member.engine for member in members if member.engine})
    return {
        "format": FORMAT,
        "config": stored_settings(config),
        "language": config.language._fingerprint,
        "model": fingerprint_of(config.model),
        "engine": "+".join(engines),
        "splits": splits,
        "members": [summarize_member(member, parameters) for member in members],
    }


def summarize_member(member: Member, parameters: int) -> dict[str, Any]:
    scores = [epoch["scores"] for epoch in member.history]
    kept = {"selected": scores[member.selected_epoch - 1], "final": scores[-1]} if scores else {}
    return {
        "seed": member.seed,
        "lr": member.lr,
        "params": parameters,
        "epochs": len(member.history),
        "max_epochs": member.epochs_wanted,
        "status": member.status,
        "train_loss": [epoch["train_loss"] for epoch in member.history],
        "best": [max(by_epoch) for by_epoch in zip(*map(bin_accuracies, scores), strict=True)],
        "selected": bin_accuracies(kept.get("selected", {})),
        "final": bin_accuracies(kept.get("final", {})),
        "selected_epoch": member.selected_epoch,
        "scores": kept,
    }
