"""What the models share that write an answer in rounds, by editing a canvas (see `canvas.py`).

Such a model is an encoder-decoder whose decoder is not masked. The decoder reads the whole canvas
between a start mark and an end mark, and its *heads* say what to change. A subclass defines those
heads, one round of edits, and a loss. `insertion.py` and `levenshtein.py` are the two.

The row of tokens holds only the input and placeholders, as with `--answer=slots`. The model runs
all its rounds in one compiled loop, and gives the finished answer at the placeholders:

    row       a b c → → → → → → →
    canvas          ^ c b a $           after the last round
    outputs         c b a

So it has the signature of every other model, and it cannot see the true answer while it is scored.
Only `losses` is given that. `engines/rounds.py` calls `losses` and `write`.
"""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jflt.models.activations import Edit, Path, translated
from jflt.models.architectures.canvas import NEVER, PLACEHOLDER, Canvas, certain
from jflt.models.architectures.encoder_decoder import CrossAttention, Decoder, Encoder
from jflt.models.architectures.transducer import Side, Transducer
from jflt.models.layers.dense import Dense, Features
from jflt.models.model import Part
from jflt.models.parameters import random_streams

NOTHING = -1  # This stands where an answer has no symbol.
DRAWS = 6  # A loss is given this many random numbers for each gap.
_MARKS = 2  # The decoder reads one before the canvas, and one after it.

# Takes a canvas and the name of a head, and gives its logits, [batch, symbols or gaps, choices].
Policy = Callable[[Canvas, str], Array]


class Head(NamedTuple):
    """One output layer of the decoder.

    Attributes:
        name: The name of its weights, and the one under which a `Policy` is asked for it.
        choices: The number of its logits.
        on_gaps: Whether it reads the two states beside each gap, or else the state of each symbol.
    """

    name: str
    choices: int
    on_gaps: bool


class Written(NamedTuple):
    """The outcome of all rounds.

    Attributes:
        canvas: The answers.
        rounds: How many rounds changed each answer. The last look, which changes nothing, is not
            counted.
        is_finite: Whether every logit was finite. If not, the answer is empty.
        history: The symbols after each round, with `NOTHING` after the last. It has the room for
            the most rounds, of which a row's first `rounds` are valid.
    """

    canvas: Canvas
    rounds: Int[Array, " batch"]
    is_finite: Bool[Array, " batch"]
    history: Int[Array, "rounds batch room"]


def edit_until_settled(
    one_round: Callable[[Policy, Canvas], Canvas],
    policy: Policy,
    drafts: Canvas,
    is_real: Bool[Array, " batch"],
    most_rounds: int,
) -> Written:
    """Edits each canvas until a round leaves it as it is, or `most_rounds` have changed it.

    Args:
        one_round: Asks a policy what to do with a canvas, and does it.
        policy: The model's decoder, or any stand-in for it.
        drafts: The canvases to start from.
        is_real: Flags the rows that do more than fill up the batch.
        most_rounds: The limit on the rounds.
    """

    def take_round(carry: tuple[Written, Array, Array]) -> tuple[Written, Array, Array]:
        (canvas, rounds, is_finite, history), is_active, number = carry
        checks = []

        def checked_policy(canvas: Canvas, head: str) -> Array:
            logits = policy(canvas, head)
            checks.append(jnp.isfinite(logits).all(axis=(1, 2)))
            return logits

        after = one_round(checked_policy, canvas)
        is_finite &= ~is_active | jnp.stack(checks).all(axis=0)
        differs = (after.lengths != canvas.lengths) | (after.symbols != canvas.symbols).any(axis=1)
        is_active &= differs & is_finite
        canvas = jax.tree.map(functools.partial(jax.vmap(jnp.where), is_active), after, canvas)
        history = history.at[number].set(jnp.where(canvas.is_symbol, canvas.symbols, NOTHING))
        return Written(canvas, rounds + is_active, is_finite, history), is_active, number + 1

    def goes_on(carry: tuple[Written, Array, Array]) -> Array:
        _, is_active, number = carry
        return is_active.any() & (number < most_rounds)

    history = jnp.full((most_rounds, *drafts.symbols.shape), NOTHING, jnp.int32)
    start = Written(drafts, jnp.zeros_like(drafts.lengths), jnp.ones_like(is_real), history)
    written = jax.lax.while_loop(goes_on, take_round, (start, is_real, jnp.int32(0)))[0]
    lengths = jnp.where(written.is_finite, written.canvas.lengths, 0)
    return written._replace(canvas=written.canvas._replace(lengths=lengths))


def surprises(logits: Array, smoothing: float) -> Array:
    """Gives the cross-entropy that each choice would cost if it were the target."""
    each = -jax.nn.log_softmax(logits)
    return (1 - smoothing) * each + smoothing * each.mean(axis=-1, keepdims=True)


class CanvasDecoder(Decoder):
    """Reads a canvas between its marks, and gives the logits of the heads that are asked for.

    Its tokens are the answer's symbols, the placeholder, the start mark and the end mark.
    """

    @nn.compact
    def __call__(  # type: ignore[override]
        self, canvas: Canvas, heads: tuple[Head, ...], *, train: bool
    ) -> list[Array]:
        placeholder, start, end = range(self.vocabulary - 1 - _MARKS, self.vocabulary)
        tokens = jnp.where(canvas.symbols == PLACEHOLDER, placeholder, canvas.symbols)
        tokens = jnp.where(canvas.is_symbol, tokens, end)
        tokens = jnp.pad(tokens, ((0, 0), (1, 1)), constant_values=((0, 0), (start, end)))
        x = self._states(tokens, canvas.lengths + _MARKS, train, self.cross)
        logits = []
        for head in heads:
            read = jnp.concatenate([x[..., :-1], x[..., 1:]]) if head.on_gaps else x[..., 1:-1]
            dense = Dense(head.choices, self.preset.readout, name=head.name)
            logits.append(jnp.moveaxis(dense(read), 0, -1))
        return logits


class EditingModel(Transducer):
    """An encoder, and a decoder that edits a canvas. A subclass defines the first five members.

    Attributes:
        heads: The number of attention heads.
        layers: The number of layers in each half.
        log_length: Whether cross-attention multiplies scores by the log of the source's length.
        max_rounds: The most rounds, or None for `usual_rounds`.
        stop_penalty: What decoding takes from the logit of inserting nothing in a gap.
        encoding: The encoder's class, with its fields.
        decoding: The decoder's class, with all fields but those that hold the source.
    """

    heads: int
    layers: int
    log_length: bool
    max_rounds: int | None
    stop_penalty: float
    encoding: Part[Encoder]
    decoding: Part[Decoder]
    own_engine: ClassVar[str | None] = "rounds"

    @property
    def output_heads(self) -> tuple[Head, ...]:
        """The decoder's output layers."""
        raise NotImplementedError

    def usual_rounds(self, room: int) -> int:
        """Gives the limit on the rounds, for canvases with this much room."""
        raise NotImplementedError

    def perfect_rounds(self, symbols: int) -> int:
        """Gives the rounds in which a model without mistakes writes this many symbols."""
        raise NotImplementedError

    def one_round(self, policy: Policy, canvas: Canvas, limits: Int[Array, " batch"]) -> Canvas:
        """Edits each canvas once, and lets none grow beyond its limit."""
        raise NotImplementedError

    def canvas_losses(
        self, policy: Policy, target: Canvas, limits: Array, draws: Array, smoothing: float
    ) -> Float[Array, " batch"]:
        """Draws a canvas for each row, and compares the policy's edits of it with the expert's.

        Args:
            policy: The decoder.
            target: The true answers.
            limits: The most symbols that each row's canvas may have.
            draws: Uniform random numbers in [0, 1), as [DRAWS, batch, room + 1].
            smoothing: The label smoothing of the head that chooses symbols.
        """
        raise NotImplementedError

    @property
    def alphabet(self) -> int:
        """The number of symbols that an answer may have. END is not written on a canvas."""
        return self.columns - int(self.answering.length.ends)

    @property
    def attention_maps(self) -> int:
        return 3 * self.heads * self.layers

    @property
    def longest_canvas(self) -> int:
        positions = dict(self.decoding.fields)["max_length"]
        return positions and positions - _MARKS

    @nn.nowrap
    def expected_rounds(self, width: int) -> int:
        """Estimates the rounds that a trained model computes for a row of this width.

        They include the last one, which changes nothing.
        """
        symbols = self.answering.parts(width)[1] - self.answering.spare_positions
        most = self.max_rounds or self.usual_rounds(symbols + _MARKS)
        return min(self.perfect_rounds(max(symbols, 0)) + 1, most)

    def __call__(
        self, tokens: Int[Array, "batch time"], lengths: Int[Array, " batch"], *, train: bool
    ) -> Float[Array, "batch time columns"]:
        """Gives each symbol of the answer the logits from which it was chosen, and then any END."""
        if self.is_initializing():
            self._read_once(tokens, lengths, self._empty(len(tokens), room=1))
            return jnp.zeros((*tokens.shape, self.columns))
        written = self.write(tokens, lengths)
        canvas, for_end = written.canvas, self.columns - self.alphabet
        logits = jnp.pad(canvas.logits, ((0, 0), (0, 1), (0, for_end)), constant_values=NEVER)
        is_end = jnp.arange(canvas.room + 1)[None] >= canvas.lengths[:, None]
        end = certain(jnp.full((1, 1), self.alphabet), self.columns)
        logits = jnp.where(is_end[..., None], end, logits)
        logits = jnp.where(written.is_finite[:, None, None], logits, jnp.nan)
        _, answer = self._sides(tokens, lengths)
        return answer.in_rows(logits[None], 2, tokens.shape[1])[0]

    def write(
        self, tokens: Array, lengths: Array, *, train: bool = False, drafts: Any = None
    ) -> Written:
        """Answers each row's input.

        Args:
            tokens: The rows, as for `__call__`.
            lengths: The number of tokens in each.
            train: It is ignored, as decoding has no dropout.
            drafts: The symbols to start from, [batch, any width], each row followed by `NOTHING`.
                By default every canvas starts empty.
        """
        room, limits = self._room(tokens), self._limits(tokens)
        start = self._empty(len(tokens), room)
        if drafts is not None:
            more = max(0, room - drafts.shape[1])
            drafts = jnp.pad(drafts, ((0, 0), (0, more)), constant_values=NOTHING)
            start = Canvas.of(drafts, (drafts != NOTHING).sum(axis=1), self.alphabet)
        one_round = functools.partial(self.one_round, limits=jnp.maximum(limits, start.lengths))
        policy = self._policy(tokens, lengths, train=False)
        most_rounds = self.max_rounds or self.usual_rounds(start.room)
        return edit_until_settled(one_round, policy, start, lengths > 0, most_rounds)

    @nn.nowrap
    def own_decoding(self, apply: Callable[..., Any], tokens: Array, stops: Array) -> Array:
        return self.columns_in_rows(apply(tokens, stops, method="write"), tokens)

    @nn.nowrap
    def columns_in_rows(self, written: Written, tokens: Array) -> Int[Array, "batch time"]:
        """Puts each answer, and any END, at its positions in the row. All else is `NOTHING`."""
        canvas, ends = written.canvas, self.answering.length.ends & written.is_finite
        columns = jnp.where(canvas.is_symbol, canvas.symbols, self.alphabet)
        columns = jnp.pad(columns, ((0, 0), (0, 1)), constant_values=self.alphabet)
        _, answer = self._sides(tokens, canvas.lengths)
        answer = answer._replace(lengths=canvas.lengths + ends)
        return answer.in_rows(columns[None] - NOTHING, 2, tokens.shape[1])[0] + NOTHING

    def losses(
        self, tokens: Array, lengths: Array, *, train: bool, targets: Array, weights: Array,
        smoothing: float,
    ) -> Float[Array, " batch"]:  # fmt: skip
        """Gives each row's loss on one drawn canvas. `targets` and `weights` are a `Batch`'s.

        Outside training the draws follow from the row's input alone, so that a validation loss
        is the same function of the weights at every evaluation, and in any batch.
        """
        source, answer = self._sides(tokens, lengths)
        room = self._room(tokens)
        places = answer.starts[:, None] + jnp.arange(room)[None]
        symbols = jnp.take_along_axis(targets[..., 0], places, axis=1, mode="clip")
        counts = (weights > 0).sum(axis=1) - int(self.answering.length.ends)
        target = Canvas.of(symbols, jnp.maximum(counts, 0), self.alphabet)

        if train:
            draws = jax.random.uniform(self.make_rng("params"), (DRAWS, len(tokens), room + 1))
        else:
            draws = jnp.transpose(jax.vmap(_draws_of, (0, None))(source, room + 1), (2, 0, 1))
        policy = self._policy(tokens, lengths, train)
        return self.canvas_losses(policy, target, self._limits(tokens), draws, smoothing)

    @nn.nowrap
    def stepper(self, variables: Any, tokens: Array) -> None:
        return None

    @nn.nowrap
    def activations(self, variables: Any, tokens: Array, lengths: Array) -> dict[str, Array]:
        """The decoder's are those on the finished answer. Its start mark is at the separator."""
        canvas = self.apply(variables, tokens, lengths, method="write").canvas  # type: ignore[union-attr]
        _, state = self.apply(
            variables, tokens, lengths, canvas, method="_read_once", mutable="intermediates"
        )
        source, answer = self._sides(tokens, lengths)
        answer = answer._replace(lengths=canvas.lengths + _MARKS)
        return self._in_rows(state["intermediates"], source, answer, tokens.shape[1])

    @nn.compact
    def _read_once(self, tokens: Array, lengths: Array, canvas: Canvas) -> None:
        """Runs both halves as submodules, which creates their weights and records activations."""
        source, _ = self._sides(tokens, lengths)
        encoded = self.encoding(name="encoder")(source.tokens, source.lengths, train=False)
        self._canvas_decoder(encoded, source, name="decoder")(
            canvas, self.output_heads, train=False
        )

    @nn.nowrap
    def _policy(self, tokens: Array, lengths: Array, train: bool) -> Policy:
        """Encodes the inputs once, and gives the decoder as a plain function.

        A submodule could not be called inside a compiled loop, so each half is applied by itself.
        """
        source, answer = self._sides(tokens, lengths)

        def run(half: nn.Module, name: str, side: Side, *arguments: Any) -> Any:
            def edit_in_rows(edit: Edit, path: Path, x: Array) -> Array:
                return side.edit_in_rows(tokens.shape[1], edit, (name, *path), x)

            rngs = random_streams(self.make_rng("dropout")) if train else None
            with translated(edit_in_rows):
                variables = {"params": self.variables["params"][name]}
                return half.apply(variables, *arguments, train=train, rngs=rngs)

        encoded = run(self.encoding(parent=None), "encoder", source, source.tokens, source.lengths)
        decoder = self._canvas_decoder(encoded, source, parent=None)
        heads = {head.name: head for head in self.output_heads}

        def policy(canvas: Canvas, head: str) -> Array:
            side = answer._replace(lengths=canvas.lengths + _MARKS)
            return run(decoder, "decoder", side, canvas, (heads[head],))[0]

        return policy

    @nn.nowrap
    def _canvas_decoder(self, encoded: Features, source: Side, **placement: Any) -> CanvasDecoder:
        fields = {"source": encoded, "source_lengths": source.lengths}
        cross = Part.of(CrossAttention, fields | {"log_length": self.log_length})
        decoder = Part(CanvasDecoder, self.decoding.fields)
        return decoder(cross=cross, vocabulary=self.alphabet + 1 + _MARKS, **placement)

    @nn.nowrap
    def _room(self, tokens: Array) -> int:
        """Gives the most symbols on the canvas of any row of this width."""
        return max(1, self.answering.parts(tokens.shape[1])[1] - _MARKS)

    @nn.nowrap
    def _limits(self, tokens: Array) -> Int[Array, " batch"]:
        """Gives the most symbols on each row's canvas, which follows from its input's length."""
        return self.answering.positions(self.answering.input_lengths(tokens)) - _MARKS

    @nn.nowrap
    def _empty(self, rows: int, room: int) -> Canvas:
        zeros = jnp.zeros((rows, room), jnp.int32)
        return Canvas.of(zeros, zeros[:, 0], self.alphabet)


def _draws_of(source: Side, gaps: int) -> Float[Array, "gaps draws"]:
    """Gives random numbers that depend on one row's source, and not on its padding."""
    powers = jnp.full(len(source.tokens), 1_000_003, jnp.uint32).cumprod()
    terms = jnp.where(jnp.arange(len(powers)) < source.lengths, source.tokens + 1, 0)
    key = jax.random.key((terms.astype(jnp.uint32) * powers).sum())

    def at_gap(gap: Array) -> Array:
        return jax.random.uniform(jax.random.fold_in(key, gap), (DRAWS,))

    return jax.vmap(at_gap)(jnp.arange(gaps))
