"""`--computation_tokens`: the rows, and the models that must find the input in them."""

import itertools

import numpy as np
import pytest

import jflt
from jflt.runs.identity import folder_name
from tests.building import experiment, network

REVERSAL = "chomsky-reverse-string"
WORDS = [(0, 1, 1), (1,)]


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({"computation_tokens": 1, "answer": "slots"}, ["011………→→→", "1…→"]),
        ({"computation_tokens": 2, "bos": True}, ["^011………………→11", "^1……→"]),
    ],
)
def test_they_stand_between_the_input_and_the_answer(settings, rows):
    task = experiment(REVERSAL, **settings).task
    batch, names = task.encode(WORDS), np.array(task.vocabulary.tokens)
    for number, (word, row) in enumerate(zip(WORDS, rows, strict=True)):
        assert "".join(names[batch.tokens[number, : batch.lengths[number]]]) == row
        scored = np.flatnonzero(batch.weights[number])
        assert scored.tolist() == list(range(row.index("→"), len(row)))
        assert batch.targets[number, scored, 0].tolist() == list(word[::-1])
        read = task.layout.answering.row(word, word[::-1])
        assert "".join(names[list(read)]) == row.removeprefix("^")
    assert task.layout.answering.input_lengths(batch.tokens).tolist() == [3, 1]  # A tape's jumps.


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["slots", "generate"])
@pytest.mark.parametrize("model", ["gru", "tape-rnn", "seq2seq"])
def test_stored_scores_are_those_of_the_answers_that_a_restored_run_gives(model, answer):
    sizes = {"train_lengths": "1-3", "bins": "2-5", "test_size": 20, "steps": 3, "d_model": 4}
    config = jflt.Config(REVERSAL, model=model, answer=answer, computation_tokens=2, **sizes)
    run = jflt.restore(jflt.train(config).folder)
    strings = [run.language.symbols(word) for word in run.splits.tests[0].words]
    pairs = zip(run.generate(strings), strings, strict=True)
    right = [np.equal(answer, string[::-1]) for answer, string in pairs]
    stored = run.result["members"][0]["scores"]["selected"]["bin0"]
    assert stored["token_accuracy"] == pytest.approx(np.concatenate(right).mean())
    assert [len(output) for output in run.predict(strings)] == list(map(len, strings))


def test_an_encoder_decoder_has_room_for_both_parts_of_every_row():
    for lang, answer in itertools.product([REVERSAL, "huang-repeat-copy"], ["slots", "generate"]):
        task = experiment(lang, answer=answer, computation_tokens=2).task
        batch = task.encode([(0, 1, 1, 0)])
        start = batch.tokens[0].tolist().index(task.layout.answering.separator)
        source, rest = task.layout.answering.parts(batch.lengths[0])
        assert source > start and rest >= batch.lengths[0] - start


def test_they_change_what_a_model_answers_and_which_run_it_is():
    names = [folder_name(experiment(REVERSAL, computation_tokens=k)) for k in (None, 0, 1, 2)]
    assert names[0] == names[1] and len(set(names)) == 3
    one, two = (network(REVERSAL, model="gru", computation_tokens=k) for k in (1, 2))
    assert not np.allclose(one.predict(WORDS)[1], two.predict(WORDS)[1])


@pytest.mark.parametrize(
    ("lang", "count", "reason"),
    [("parity", 1, "applies to --task=transduce"), (REVERSAL, 17, "16"), (REVERSAL, -1, "0")],
)
def test_a_mistaken_number_or_task_is_refused(lang, count, reason):
    with pytest.raises(jflt.UsageError, match=reason):
        experiment(lang, computation_tokens=count)
