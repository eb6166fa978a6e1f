"""The suite `state-tracking` asks for the lengths and the budgets that its page gives."""

import pytest

from jflt.sweeps.suite import read_suite


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "group_bins", "flip_flop_length", "group_budget"),
    [
        ("small", ((16, 16), (64, 64)), 64, {"steps": 2_000, "batch_size": 32}),
        ("full", ((128, 128), (512, 512)), 512, {"train_size": 100_000, "batch_size": 2_048}),
    ],
)
def test_every_task_can_be_trained_at_its_size(size, group_bins, flip_flop_length, group_budget):
    grid, refusals = read_suite("state-tracking", size).grid({"model": "lstm"})
    by_name = {point.experiment.task.language.name: point.experiment for point in grid.points}
    assert not refusals and len(by_name) == len(grid.points) == 13
    assert by_name["s-5-swaps"].data.bins == group_bins
    assert group_budget.items() <= by_name["s-5-swaps"].settings.items()
    assert by_name["flip-flop-sparse"].data.bins == ((flip_flop_length, flip_flop_length),)
    assert by_name["chomsky-parity-check"].data.bins[-1] == (39, 255)
