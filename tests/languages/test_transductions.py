"""The catalogue's transductions, held to naive answers and to the exact laws of their inputs."""

import collections
import functools
import itertools
import json
import math
import re
from random import Random

import pytest
from scipy import stats

import jflt
from jflt.languages.catalogue import TRANSDUCTIONS
from jflt.languages.transduction import NoAnswerError

DIGITS = "01234"


def draw(name, count, window):
    spec = TRANSDUCTIONS[name]
    return list(map(spec.text, spec.sampler(window, "paper").independent(count, Random(0))))


def stack(text):
    text = text.replace("a", "0").replace("b", "1")
    while "p" in text:
        text = re.sub("(^|[01])p", "", text, count=1)
    return text[::-1]


def unknown(text):
    left, right = text.split("=")
    (digit,) = (d for d in DIGITS if eval(left.replace("x", d)) % 5 == int(right))
    return digit


def hidden(text):
    (bit,) = (b for b in "01" if re.fullmatch(r"([01]+)\1_?", text.replace("?", b)))
    return bit


def in_binary(text):
    value = eval(re.sub("[01]+", lambda bits: f"0b{bits[0]}", text))
    return f"{value:b}"


def root(text):
    width = math.ceil(len(text) / 2)
    bits = ""
    for _ in range(width):
        bits += "01"[int(f"{bits}1".ljust(width, "0"), 2) ** 2 <= int(text, 2)]
    return bits


def commonest(text):
    return max(text, key=text.count)


NAIVE = {
    "chomsky-even-pairs": lambda s: (s.count("01") + s.count("10")) % 2,
    "chomsky-modular-arithmetic": lambda s: eval(s) % 5,
    "chomsky-parity-check": lambda s: s.count("1") % 2,
    "chomsky-cycle-navigation": lambda s: (s.count(">") - s.count("<")) % 5,
    "chomsky-stack-manipulation": stack,
    "chomsky-reverse-string": lambda s: "".join(reversed(s)),
    "chomsky-modular-arithmetic-brackets": lambda s: eval(s) % 5,
    "chomsky-solve-equation": lambda s: unknown(s) if s[2:] else 0,
    "chomsky-duplicate-string": lambda s: s + s,
    "chomsky-missing-duplicate-string": lambda s: hidden(s) if s[1:] else 1,
    "chomsky-odds-first": lambda s: re.sub(".(.?)", r"\1", s) + re.sub("(.).?", r"\1", s),
    "chomsky-binary-addition": lambda s: in_binary(s[::-1])[::-1],
    "chomsky-binary-multiplication": lambda s: (
        in_binary(s[::-1])[::-1] if s[2:] else "0" * (len(s) - 1)
    ),
    "chomsky-compute-sqrt": root,
    "chomsky-bucket-sort": lambda s: "".join(d * s.count(d) for d in DIGITS),
    "huang-bin-majority": commonest,
    "huang-majority": commonest,
    "huang-bin-majority-interleave": lambda s: "".join(commonest(s[i::3]) for i in range(3)),
    "huang-unique-copy": str,
    "huang-repeat-copy": str,
    "huang-sort": lambda s: " ".join(str(n) for n in range(150) if f" {n} " in f" {s} "),
    "huang-parity": lambda s: "eo"[s.count("1") % 2],
    "huang-addition": lambda s: in_binary(s[:-1]),
    "scratchpad-parity": lambda s: "EO"[s.count("1") % 2],
    "scratchpad-addition": lambda s: str(sum(map(int, s.split("+")))).zfill(len(s) // 2),
}


@pytest.mark.parametrize("name", TRANSDUCTIONS)
def test_answers_equal_naive_ones_and_keep_to_their_bound(name):
    spec = TRANSDUCTIONS[name]
    for text in draw(name, 150, (1, 9)) + draw(name, 60, (10, 150)):
        (answer,) = spec.answers([word := spec.encode(text)])
        assert spec.answer_text(answer) == str(NAIVE[name](text)), text
        assert spec.answer_length.allows(len(word), len(answer))


@pytest.mark.parametrize("name", [name for name in TRANSDUCTIONS if name.startswith("chomsky")])
def test_answers_equal_those_of_the_released_code(reference, name):
    task = jflt.language(name)
    length = task.answer_length
    file = reference / "chomsky" / f"{name.removeprefix('chomsky-').replace('-', '_')}.jsonl"
    examples = list(map(json.loads, file.read_text().splitlines()))
    assert len(examples) == 60
    for example in examples:
        answer = task.answer([task.alphabet[i] for i in example["input"]])
        ids = list(map(task.output_alphabet.index, answer))
        if length.ends:
            ids.append(2)
        slots = length.most(len(example["input"])) + length.ends
        assert ids + [0] * (slots - len(ids)) == example["output"]


# A law gives each input of one length its probability.
def either(laws):
    laws, mixed = list(laws), collections.Counter()
    for law in laws:
        mixed.update({text: p / len(laws) for text, p in law.items()})
    return mixed


def one_of(texts):
    return either({text: 1} for text in texts)


def joined(*laws):
    parts = itertools.product(*(law.items() for law in laws))
    return {
        "".join(text for text, _ in pieces): math.prod(p for _, p in pieces) for pieces in parts
    }


def mapped(law, change):
    """`change` gives the equally likely results for one text."""
    mixed = collections.Counter()
    for text, p in law.items():
        mixed.update({new: p * q for new, q in one_of(change(text)).items()})
    return mixed


def strings(alphabet, n):
    return ["".join(symbols) for symbols in itertools.product(alphabet, repeat=n)]


def expression(n, operators):
    if n <= 4:
        return one_of(("{}", "-{}", "({})", "(-{})")[n - 1].format(d) for d in DIGITS)
    inner = functools.partial(expression, operators=operators)
    return either(
        joined({"(": 1}, inner(k), one_of(operators), inner(n - 3 - k), {")": 1})
        for k in range(1, n - 3)
    )


def equations(text):
    for start in range(len(text)):
        at = re.compile("[0-4]").search(text * 2, start).start() % len(text)
        yield f"{text[:at]}x{text[at + 1 :]}={eval(text) % 5}"


def operands(n, sign):
    if n <= 2:
        return one_of(f"{number:0{n}b}"[::-1] for number in range(2**n - 1))
    return either(
        joined(one_of(strings("01", k)[1:]), {sign: 1}, one_of(strings("01", n - 1 - k)[1:]))
        for k in range(1, n - 1)
    )


def by_ones(n, ties=False):
    counts = (ones for ones in range(n + 1) if ties or 2 * ones != n)
    return either(one_of(s for s in strings("01", n) if s.count("1") == ones) for ones in counts)


def number(bits):
    return one_of(s for s in strings("01", bits) if bits == 1 or s[0] == "1")


LAWS = [
    ("chomsky-cycle-navigation", 3, lambda: one_of(strings("<=>", 3))),
    ("chomsky-modular-arithmetic", 3, lambda: joined(*map(one_of, (DIGITS, "+-*", DIGITS)))),
    ("chomsky-stack-manipulation", 1, lambda: one_of("01")),
    (
        "chomsky-stack-manipulation",
        4,
        lambda: either(
            joined(one_of(strings("01", k)), one_of(strings("pab", 4 - k))) for k in (1, 2, 3)
        ),
    ),
    *(
        ("chomsky-modular-arithmetic-brackets", n, functools.partial(expression, n, "+-*"))
        for n in (2, 4, 8)
    ),
    ("chomsky-solve-equation", 9, lambda: mapped(expression(7, "+-"), equations)),
    (
        "chomsky-missing-duplicate-string",
        5,
        lambda: one_of(
            f"{(w * 2)[:i]}?{(w * 2)[i + 1 :]}_" for w in strings("01", 2) for i in range(4)
        ),
    ),
    ("chomsky-binary-addition", 2, lambda: operands(2, "+")),
    ("chomsky-binary-addition", 6, lambda: operands(6, "+")),
    ("chomsky-binary-multiplication", 5, lambda: operands(5, "*")),
    ("chomsky-compute-sqrt", 3, lambda: one_of(strings("01", 3)[1:])),
    ("huang-bin-majority", 4, lambda: by_ones(4)),
    ("huang-parity", 4, lambda: by_ones(4, ties=True)),
    ("huang-majority", 2, lambda: one_of(2 * chr(97 + i) for i in range(26))),
    (
        "huang-bin-majority-interleave",
        9,
        lambda: mapped(joined(*[by_ones(3)] * 3), lambda s: [s[::3] + s[1::3] + s[2::3]]),
    ),
    ("huang-unique-copy", 1, lambda: one_of(map(str, range(150)))),
    (
        "huang-addition",
        7,
        lambda: either(joined(number(k), {"+": 1}, number(5 - k), {"=": 1}) for k in range(1, 5)),
    ),
]


def assert_follows(draws, law):
    counts = collections.Counter(draws)
    assert counts.keys() <= law.keys()
    expected = [p * len(draws) for p in law.values()]
    assert stats.chisquare([counts[text] for text in law], expected).pvalue > 1e-4


@pytest.mark.parametrize(("name", "length", "law"), LAWS)
def test_inputs_follow_the_released_samplers(name, length, law):
    assert_follows(draw(name, 12_000, (length, length)), law())


def test_deep_expressions_split_uniformly_and_shuffles_are_even():
    def left_size(text):
        depths = itertools.accumulate((s == "(") - (s == ")") for s in text)
        return next(i for i, d in enumerate(depths) if i and d == 1 and text[i] != "-")

    nested = draw("chomsky-modular-arithmetic-brackets", 3_000, (20, 20))
    assert_follows(list(map(left_size, nested)), one_of(range(1, 17)))
    shuffles = [text.split() for text in draw("huang-sort", 1_500, (150, 150))]
    assert_follows([tokens.index("7") for tokens in shuffles], one_of(range(150)))


@pytest.mark.parametrize("name", TRANSDUCTIONS)
def test_lengths_are_uniform_over_those_that_inputs_have(name):
    possible = {
        "chomsky-modular-arithmetic": range(1, 13, 2),
        "huang-bin-majority-interleave": range(3, 13, 3),
        "huang-parity": range(13),
        "huang-addition": range(4, 13),
        "scratchpad-addition": range(5, 13, 2),
    }.get(name, range(1, 13))
    sampler = TRANSDUCTIONS[name].sampler((0, 12), "paper")
    words = sampler.independent(600, Random(1))
    assert_follows(list(map(len, words)), one_of(possible))
    assert words == sampler.independent(600, Random(1)) and sampler.independent(0, Random(1)) == []


@pytest.mark.slow
def test_the_longest_inputs_are_answered_exactly():
    for name, task in TRANSDUCTIONS.items():
        if name not in ("huang-unique-copy", "huang-sort"):
            (string,) = task.sample(1, (99_999, 100_000))
            assert task.answer_length.allows(len(string), len(task.answer(string)))
    n = 49_999
    for name, string, answer in (
        ("modular-arithmetic", "4*" * 15 + "4", "1"),
        ("modular-arithmetic", "4*" * n + "4", "1"),
        ("modular-arithmetic-brackets", "(" * n + "-3" + ")" * n, "2"),
        ("binary-addition", "1" * 2 * n + "+1", "0" * 2 * n + "1"),
        ("binary-multiplication", f"{'1' * n}*{'1' * n}", "1" + "0" * n + "1" * (n - 1)),
        ("compute-sqrt", "1" * 2 * n, "1" * n),
    ):
        assert jflt.language(f"chomsky-{name}").answer(string) == tuple(answer)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("chomsky-modular-arithmetic", r"[0-4]([-+*][0-4])*"),
        ("chomsky-stack-manipulation", "[01]*[pab]*"),
        (
            "chomsky-missing-duplicate-string",
            r"1|(\?[01]|[01]\?)_?|([01])(\?\2[01]|[01]\2\?)|(?:\?([01])[01]\4|[01]([01])\?\5)",
        ),
        ("chomsky-binary-addition", r"[01]{1,2}|[01]+\+[01]+"),
        ("chomsky-compute-sqrt", "[01]+"),
        ("huang-addition", r"[01]+\+[01]+="),
        ("huang-bin-majority", "(?!(|01|10|0011|0101|0110|1001|1010|1100)$).*"),
        ("huang-bin-majority-interleave", "..."),
    ],
)
def test_just_the_strings_of_the_right_form_have_answers(name, form):
    task = TRANSDUCTIONS[name]
    for text in itertools.chain.from_iterable(strings(task.alphabet, n) for n in range(5)):
        is_input = bool(re.fullmatch(form, text))
        try:
            task.answer(text)
        except NoAnswerError:
            assert not is_input, text
        else:
            assert is_input, text


@pytest.mark.parametrize(
    ("name", "texts", "cause"),
    [
        ("chomsky-modular-arithmetic-brackets", ",(),(1,1),1(2),(1+),x,12,)1(", "an expression"),
        ("chomsky-solve-equation", ",1,x=,1=1,(x+x)=1,x=x,x==1,(x=1", "an expression"),
        ("huang-majority", ",ab,abab", "tied"),
        ("huang-sort", "7 3 7", "twice"),
    ],
)
def test_other_strings_are_refused_with_the_cause(name, texts, cause):
    for text in texts.split(","):
        with pytest.raises(NoAnswerError, match=f"'{re.escape(text)}' is not an input.*{cause}"):
            TRANSDUCTIONS[name].answer(text)


def test_windows_without_inputs_and_misspelt_names():
    for name, window in (("chomsky-modular-arithmetic", 4), ("huang-unique-copy", "151-200")):
        with pytest.raises(jflt.UsageError, match="has no input with a length in"):
            jflt.language(name).sample(1, window)
    assert jflt.language("Chomsky_Reverse_String") is TRANSDUCTIONS["chomsky-reverse-string"]
    with pytest.raises(jflt.UsageError, match="Did you mean 'chomsky-reverse-string'"):
        jflt.language("reverse-string")


def test_the_commands_on_transductions(cli):
    listed = json.loads(cli("languages", "--json")[1])
    assert [task["name"] for task in listed["transductions"]] == list(NAIVE)
    assert not NAIVE.keys() & {lang["name"] for lang in listed["languages"]}
    assert listed["transductions"][-3]["bins"] == [[4, 50], [51, 100], [101, 150]]
    assert re.search(r"huang-parity .* 01 +eo +0-50", cli("languages")[1])
    for line in cli("sample", "--lang=huang-sort", "--lengths=4")[1].splitlines():
        string, answer = line.split("  ->  ")
        assert answer == NAIVE["huang-sort"](string)
    described = cli("describe", "--lang=chomsky-compute-sqrt")[1]
    assert re.search(r"answer length +ceil\(n/2\)\nlevel +context-sensitive", described)
    assert jflt.describe("parity").keys() < jflt.describe("huang-addition").keys()
    assert cli("describe", "--lang=huang-sort", "--graphviz")[0] == 2
