"""The two rules of docs/reference/datasets.md, and patterns, joined columns and paired files."""

import csv
import io
import itertools
import json
import re
import shlex
from random import Random

import pytest

import jflt
from jflt.data.files.layouts import read_corpus
from jflt.data.files.reading import checked
from jflt.runs.experiment import resolve
from jflt.sweeps.grid import expand
from tests.data.test_plain_files import brief, file


def rows_of(path, flags=""):
    """Reads a dataset with flags as a shell would pass them. Each row is `string>second`."""
    said = dict(part[2:].split("=", 1) for part in shlex.split(flags))
    task = said.pop("task", None)
    found = {}
    for split in read_corpus(path, checked(**said).given(None, task)).splits:
        seconds = split.answers or split.targets or split.members or [None] * len(split.strings)
        mark = "@" if split.targets else ">"
        found[split.name] = [
            " ".join(string)
            + ("" if x is None else mark + (" ".join(x) if isinstance(x, tuple) else str(x)))
            for string, x in zip(split.strings, seconds, strict=True)
        ]
    return found["train"] if list(found) == ["train"] else found


def refusal(path, flags=""):
    with pytest.raises(jflt.UsageError) as caught:
        rows_of(path, flags)
    return str(caught.value)


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


# Rule 1: how a file was saved never matters.

TABLES = {
    "labels": [("String", "LABEL"), ("ab", "1"), ("", "0"), ("b,a", "1"), ("a;b", "0")],
    "classes": [("text", "class"), ("ab", "up"), ("b", "down"), ("ba", "flat"), ("a", "up")],
    "pairs": [("input", "output"), ("a b", "f ( a , b )"), ("b", ""), ("b ; a", "b")],
    "targets": [("tokens", "targets"), ("x y", "0 1"), ("x x", "0 0"), ("y", "1")],
}


def saved(rows, separator=",", quoting=csv.QUOTE_MINIMAL):
    csv.writer(
        text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator="\n"
    ).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("kind", TABLES)
def test_however_a_table_is_saved_it_reads_the_same(tmp_path, kind):
    header, *body = TABLES[kind]
    expected = rows_of(file(tmp_path, "clean.csv", saved(TABLES[kind])))
    assert len(expected) == len(body)
    layouts = [
        [header, *body],
        [("My data",), (), ("Exported by", "Kim"), header, body[0], ("", ""), *body[1:], ("", "")],
        [("n", *row[::-1], "") for row in (header, *body)],
        [[f" {cell.swapcase()} " for cell in header], *body],
    ]
    ways = itertools.product(layouts, ",;\t|", (csv.QUOTE_MINIMAL, csv.QUOTE_ALL), ("csv", "tsv"))
    rng = Random(0)
    for number, (rows, separator, quoting, suffix) in enumerate(ways):
        path = tmp_path / f"{number}.{suffix}"
        encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
        path.write_text(
            saved(rows, separator, quoting), encoding, newline=rng.choice(["\n", "\r\n", "\r"])
        )
        assert rows_of(path) == expected, path.read_text(encoding)


def test_big_endian_text_and_numbers_as_numpy_writes_them(tmp_path):
    (tmp_path / "a.csv").write_bytes("\ufeffλβ,1.00e+00\nβ,0.0\n".encode("utf-16-be"))
    assert rows_of(tmp_path / "a.csv") == ["λ β>True", "β>False"]


# Rule 2: a file with two readings is refused, and each flag that is offered reads it so.

SUMS = lines("12+3=15", "4+4=8", "1+9=10")
CLASSES = [
    ("up", "12"),
    ("down", "31"),
    ("up", "235"),
    ("flat", "22"),
    ("down", "53"),
    ("flat", "1"),
]
AMBIGUOUS = [
    (
        "a.tsv",
        lines(*map("\t".join, CLASSES)),
        {"--columns=label,string": "1 2>up", "--columns=input,answer": "u p>1 2"},
    ),
    (
        "a.csv",
        lines("sit,S", "go left,L G", "go go,G G", "left,L"),
        {"--columns=input=sit,answer=s": "go left>L G", "--columns=input,answer": "sit>S"},
    ),
    (
        "a.csv",
        lines("name,kind", *(f"{name},{kind}" for name in ("ann", "eve", "mae") for kind in "PQ")),
        {"--columns=input=name,answer=kind": "a n n>P"},
    ),
    *(
        (
            "a.csv",
            lines("0,1", f"{a}{b},0", f"{b},1"),
            {"--columns=string=0,label=1": f"{a} {b}>False", "--columns=string,label": "0>True"},
        )
        for a, b in ("pq", "01")
    ),
    ("a.csv", lines(",0,1", "0,pq,0", "1,q,1"), {"--columns=string=0,label=1": "p q>False"}),
    ("a.csv", lines("0", "pq", "qp", "q"), {"--columns=string=0": "p q", "--columns=string": "0"}),
    (
        "a.csv",
        lines("input,target", "a b,b a", "a c c,c c a", "c b,b c"),
        {"--task=transduce": "a b>b a", "--columns=string=input,targets=target": "a b@b a"},
    ),
    ("a.csv", lines("input,targets", "ab,ba", "acc,cca"), {"--task=transduce": "a b>b a"}),
    (
        "a.tsv",
        lines("mip\tmips\tN;PL", "mip\tmip\tN;SG"),
        {
            "--columns=input,answer,-": "m i p>m i p s",
            "--columns=input,answer,input": "m i p | N ; P L>m i p s",
        },
    ),
    (
        "a.csv",
        lines("left,right,total", "1,23,24", "12,3,15"),
        {"--columns=input=left,input=right,answer=total": "1 | 2 3>2 4"},
    ),
    (
        "a.csv",
        lines("text,tokens,label", "ab,b a,1", "b,b b,0"),
        {
            "--columns=string=text,label=label": "a b>True",
            "--columns=string=tokens,label=label": "b a>True",
        },
    ),
    (
        "a.txt",
        SUMS,
        {"--pattern='{input}={answer}'": "1 2 + 3>1 5", "--columns=string": "1 2 + 3 = 1 5"},
    ),
    ("a.csv", SUMS, {"--pattern='{input}={answer}'": "1 2 + 3>1 5"}),
    ("a.txt", lines("ab -> ba", "abb -> bba"), {"--pattern='{input}->{answer}'": "a b>b a"}),
    (
        "a.txt",
        lines("IN: go up OUT: U G", "IN: go OUT: G"),
        {"--pattern='IN: {input} OUT: {answer}'": "go up>U G"},
    ),
    (
        "a.txt",
        lines("ask go up say U G", "ask go say G"),
        {"--pattern='ask {input} say {answer}'": "go up>U G"},
    ),
    (
        "a.txt",
        lines("a b <sep> b a", "b <sep> b"),
        {"--pattern='{input} <sep> {answer}'": "a b>b a"},
    ),
    (
        "a.csv",
        lines("a,b;c", "b,a;d"),
        {"--pattern='{input},{answer}'": "a>b ; c", "--pattern='{input};{answer}'": "a , b>c"},
    ),
    (
        "a.txt",
        lines("0 1 1", "0110"),
        {"--tokens=spaces": "0 1 1", "--tokens=characters": "0   1   1"},
    ),
    (
        "a.jsonl",
        lines('["011", "110"]', '["10", "01"]'),
        {"--columns=input,answer": "0 1 1>1 1 0", "--columns=string": "011 110"},
    ),
    (
        "a.jsonl",
        lines('{"translation": {"en": "one", "de": "eins"}}'),
        {"--columns=input=translation.en,answer=translation.de": "o n e>e i n s"},
    ),
]


@pytest.mark.parametrize(("name", "text", "first_rows"), AMBIGUOUS, ids=brief)
def test_two_readings_are_refused_with_a_flag_for_each(tmp_path, name, text, first_rows):
    path = file(tmp_path, name, text)
    offered = re.findall(r"(?m)^  (--.*)\n      \S", refusal(path))
    assert len(offered) > 1 and first_rows.keys() <= set(offered)
    assert {flags: rows_of(path, flags)[0] for flags in first_rows} == first_rows


@pytest.mark.parametrize("size", [8, 400])
@pytest.mark.parametrize("labels", [("0", "1"), ("no", "yes"), ("neg", "pos"), ("-1", "1")])
@pytest.mark.parametrize("stray", ["11", "n/a", "ture"])
def test_a_stray_label_is_named_wherever_it_is(tmp_path, size, labels, stray):
    for at, header, step in itertools.product((0, 3, size - 1), ("string,label\n", ""), (1, -1)):
        rows = [[f"{n + 2:b}", stray if n == at else labels[n % 2]] for n in range(size)]
        if header or step == 1 or labels[0] in ("0", "no"):
            text = lines(*(",".join(row[::step]) for row in [header.strip().split(","), *rows]))
            message = refusal(file(tmp_path, f"{at}{len(header)}{step}.csv", text))
            assert f"line {at + 2}: " in message, message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            lines("string,label", "a,1", "b,0", "ab,1", "ba,0", "All,2"),
            "line 6: '2' is not a label",
        ),
        (lines("input,output", "a,1", "b,2", "Total,3"), "line 4: 'Total' looks like a row of"),
        ("string,label\n" + "a,1\nb,0\nab,1\nba,NaN\n" * 3, "lines 5, 9, 13: 'NaN' is not"),
        ("input,target\n" + "a b,0 1\nb b,1 1\n" * 3 + "a a,0", "line 8: 1 targets for 2"),
        ("ab,1\nb,0\n" * 3 + "a,b,1", "line 7: there are more columns"),
        ("Mine,\nab,ba\nb,b\nba,ab", "line 1: this may be a title"),
        ("```\nab\nb\n```", "inside a code fence"),
        (lines("input,input,output", "1,2,3"), "several columns have a usual heading"),
    ],
    ids=brief,
)
def test_a_reading_that_a_few_rows_spoil_is_refused(tmp_path, text, cause):
    assert cause in refusal(file(tmp_path, "a.csv", text))


def test_a_rare_class_is_read_once_the_task_says_so(tmp_path):
    path = file(tmp_path, "a.csv", "string,label\n" + "a,0\nb,1\n" * 9 + "c,12")
    assert "--task=transduce" in refusal(path) and rows_of(path, "--task=transduce")[-1] == "c>12"
    three = file(tmp_path, "b.csv", "string,label\n" + "a,0\nb,1\nc,2\n" * 3)
    assert rows_of(three)[:3] == ["a>0", "b>1", "c>2"]


def test_single_words_are_tokens_in_a_large_vocabulary_and_in_doubt_among_word_forms(tmp_path):
    sentences = [f"w{n} w{n + 1}\t1" for n in range(40)]
    path = file(tmp_path, "a.tsv", lines(*sentences, *(f"v{n}\t0" for n in range(10))))
    assert rows_of(path)[-1] == "v9>False"
    path = file(tmp_path, "b.tsv", lines(*sentences, *(f"v{n}\t0" for n in range(30))))
    assert "--tokens=characters" in refusal(path)


def test_a_language_settles_whether_a_sign_is_a_symbol(tmp_path):
    path = file(tmp_path, "a.txt", lines("01#10", "1#1", "011#110"))
    assert "--pattern" in refusal(path)
    assert jflt.audit(path, "marked-reversal")["wrong_labels"] == 0
    pairs = jflt.audit(path, "chomsky-reverse-string", pattern="{input}#{answer}")
    assert (pairs["wrong_labels"], pairs["conflicts"]) == (0, 0)


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("sentence,label\nab,up\nb,down", "", ["a b>up", "b>down"]),
        ("class,digits\nup,12\ndown,2", "", ["1 2>up", "2>down"]),
        ("My data\nfine,form\n1,ab\n0,b\n0,a", "", ["a b>True", "b>False", "a>False"]),
        ("ab,y\nb,n\nba,y", "", ["a b>True", "b>False", "b a>True"]),
        ("c,true\n" + "a,false\n" * 6, "", ["c>True", *["a>False"] * 6]),
        ("sep=;\na,b;c\nb,a;d", "", ["a , b>c", "b , a>d"]),
        ("Mine,\nab,ba\nb,b", "--columns=input,answer", ["M i n e>", "a b>b a", "b>b"]),
    ],
    ids=brief,
)
def test_the_top_of_a_file_without_the_usual_header(tmp_path, text, flags, expected):
    assert rows_of(file(tmp_path, "a.csv", text), flags) == expected


def test_a_language_rules_out_a_header_as_an_example(tmp_path):
    path = file(tmp_path, "a.csv", lines("before,after", "011,110", "10,01"))
    assert "may be a header" in refusal(path)
    found = jflt.audit(path, "chomsky-reverse-string")
    assert found["splits"][0]["strings"] == 2 and "Line 1 is a header" in found["reading"]
    assert jflt.audit(file(tmp_path, "b.csv", "0,1\n(),1\n(,0"), "dyck-1")["wrong_labels"] == 0
    with pytest.raises(jflt.UsageError, match="may be a header"):
        jflt.audit(file(tmp_path, "c.csv", "0,1\n11,1\n1,0"), "parity")


def test_the_account_names_what_is_not_an_example(tmp_path):
    path = file(tmp_path, "a.csv", lines("Title", "form,fine", "ab,1", "b,0", "form,fine", "a,1"))
    told = jflt.audit(path, columns="string=form")["reading"]
    assert "title.\n  Lines 2, 5 are headers.\n  These are ignored: column 'fine'." in told
    assert "Column 'form' has the string" in told and "Line 1 is a title" in told
    path = file(tmp_path, "b.csv", lines("en,de", "ab,ba", "b,b"))
    assert "Line 1 is an example" in jflt.audit(path, columns="input,answer")["reading"]


# Patterns


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("{input}+{input}={answer}", "12+3=15", ["1 2 | 3>1 5"]),
        (
            "IN: {input} OUT: {answer}",
            "IN:  go\tOUT: G G\nIN: go go OUT:\nIN: OUT: G",
            ["go>G G", "go go>", ">G"],
        ),
        ("{label} {string}", "1 a b\n0 b", ["a b>True", "b>False"]),
        ("{string},{label}", "a,b,up\nb,down", ["a , b>up", "b>down"]),
        ("{}. {{{input}}} {targets}", "7. {ab} 01", ["a b@0 1"]),
        ("{input:shortest}={answer}", "a=b=c", ["a>b = c"]),
        ("{input:longest}={answer}", "a=b=c", ["a = b>c"]),
        ("{input}\t{answer}", "a b\tb a", ["a b>b a"]),
        ("{input} {answer}", "ab  ba", ["a b>b a"]),
        ("{input}x{answer}", "aXbxc", ["a X b>c"]),
        ("{split}: {input}|{answer}", "train: a|b\ntest: b|a", {"train": ["a>b"], "test": ["b>a"]}),
    ],
    ids=brief,
)
def test_a_pattern_cuts_each_line(tmp_path, pattern, text, expected):
    assert rows_of(file(tmp_path, "a.txt", text), shlex.quote(f"--pattern={pattern}")) == expected


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--pattern={input}={answer}", "line 2: the pattern fits twice.*shortest.*longest"),
        ("--pattern={input}>{answer}", "lines 1, 2: 'a=b' does not fit"),
        ("--pattern={input}{answer}", "Text must stand between"),
        ("--pattern={input", "fields in braces"),
        ("--pattern={input:d}={answer}", "fields in braces"),
        ("--pattern={answer}", "with {input}"),
        ("--pattern={input}={anwser}", "Did you mean 'answer'"),
        ("--pattern={input} --columns=string", "leave out --read_as and --columns"),
    ],
)
def test_a_pattern_that_does_not_serve(tmp_path, flags, cause):
    assert re.search(f"(?s){cause}", refusal(file(tmp_path, "a.txt", "a=b\na=b=c"), flags))


def test_a_pattern_is_a_setting_of_a_run_and_of_a_sweep(tmp_path):
    path = file(tmp_path, "a.txt", lines(*(f"{a},{b}={a + b}" for a in range(5) for b in range(5))))
    (point,) = expand({"data": str(path), "pattern": "{input},{input}={answer}"}).points
    first = point.experiment
    assert first.task.language.alphabet == (*"01234", "|")
    assert resolve(first.config).splits() == first.splits()


# Parallel files

SIDES = lines("go up", "", "up"), lines("U G", "G", "")
PAIRS = ["go up>U G", ">G", "up>"]


@pytest.mark.parametrize(
    ("source", "target", "flags"),
    [
        ("{}.src", "{}.tgt", ""),
        ("src-{}.txt", "tgt-{}.txt", ""),
        ("{}_src.txt", "{}_tgt.txt", ""),
        ("toy.{}.source", "toy.{}.target", ""),
        ("in.{}", "out.{}", ""),
        ("{}.en", "{}.de", "--columns=input=en,answer=de"),
        ("{}.tgt", "{}.src", "--columns=input=tgt,answer=src"),
    ],
)
def test_parallel_files(tmp_path, source, target, flags):
    for split in ("train", "dev", "test"):
        for name, text in zip((source, target), SIDES, strict=True):
            file(tmp_path, name.format(split), text)
    assert rows_of(tmp_path, flags) == dict.fromkeys(("train", "dev", "test"), PAIRS)
    if source.endswith(".en"):
        assert flags in refusal(tmp_path)
    if source.startswith("toy"):
        assert rows_of(tmp_path / "toy") == rows_of(tmp_path)
        assert rows_of(tmp_path / "toy.train") == PAIRS


def test_parallel_files_must_match(tmp_path):
    file(tmp_path, "train.src", SIDES[0])
    file(tmp_path, "train.tgt", "U G\nG\n")
    assert re.search("train.src has 3 and .*train.tgt has 2", refusal(tmp_path))
    file(tmp_path, "test.src", SIDES[0])
    assert "test.src has no file beside it" in refusal(tmp_path)


def test_parallel_files_with_the_authors_names(tmp_path):
    file(tmp_path, "train_src.txt", lines("ab", "abb", "b"))
    file(tmp_path, "train_tgt.txt", lines("ba", "bba", "b"))
    assert rows_of(tmp_path) == ["a b>b a", "a b b>b b a", "b>b"]
    file(tmp_path, "train_tgt.txt", lines("0110", "011010", "11"))
    assert read_corpus(tmp_path).format == "authors"
    assert rows_of(tmp_path, "--task=transduce")[-1] == "b>1 1"


# Records inside a JSON object

RECORDS = [{"input": "ab", "output": "ba"}, {"input": "b", "output": "b"}]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "document",
    [
        {"name": "toy", "keywords": ["a"], "examples": RECORDS},
        {"authors": [{"name": "Kim"}], "body": {"data": RECORDS}},
        {"examples": [x | {"scores": {str(n): 0 for n in range(2000)}} for x in RECORDS]},
        {"first": RECORDS[0], "second": RECORDS[1]},
        {"input": ["ab", "b"], "output": ["ba", "b"]},
        {"input": {"0": "ab", "1": "b"}, "output": {"0": "ba", "1": "b"}},
        {"columns": ["input", "output"], "index": [0, 1], "data": [["ab", "ba"], ["b", "b"]]},
    ],
    ids=brief,
)
def test_records_inside_an_object(tmp_path, document, indent):
    path = file(tmp_path, "a.json", json.dumps(document, indent=indent))
    assert rows_of(path) == ["a b>b a", "b>b"]


def test_a_json_document_may_be_longer_than_any_other_line(tmp_path):
    path = file(tmp_path, "a.json", json.dumps({"note": "x" * 10_000_001, "data": RECORDS}))
    assert rows_of(path) == ["a b>b a", "b>b"]


def test_records_are_told_by_their_fields_whatever_the_files_name(tmp_path):
    path = file(tmp_path, "a.txt", lines(*map(json.dumps, RECORDS)))
    assert rows_of(path) == ["a b>b a", "b>b"]


def test_several_lists_of_records_are_splits_or_are_refused(tmp_path):
    path = file(tmp_path, "a.json", json.dumps({"test": RECORDS[1:], "train": RECORDS[:1]}))
    assert rows_of(path) == {"train": ["a b>b a"], "test": ["b>b"]}
    path = file(tmp_path, "b.json", json.dumps({"easy": RECORDS, "hard": RECORDS}))
    assert "under 'easy' and 'hard'" in refusal(path)


def test_joined_columns_have_no_separator_that_the_language_lacks(tmp_path):
    path = file(tmp_path, "a.csv", lines("a,b,c", "01,1,110", "1,0,01"))
    found = jflt.audit(path, "chomsky-reverse-string", columns="input=a,input=b,answer=c")
    assert (found["wrong_labels"], found["splits"][0]["lengths"]) == (0, [2, 3])


# Rows and lists that are no examples, and answers that are no classes.

WORDS = ["".join(word) for n in (2, 3, 4) for word in itertools.product("ab", repeat=n)]


def table(row, *header):
    return lines(*header, *(row(word) for word in WORDS))


def test_answers_stay_strings_however_often_they_recur(tmp_path):
    text = table(lambda word: f"{word},{word.upper()}")
    assert rows_of(file(tmp_path, "a.csv", "input,answer\n" + text * 3))[0] == "a a>A A"
    signs = table(lambda word: f"{word},{-1 if word[0] == 'a' else 1}")
    assert rows_of(file(tmp_path, "b.csv", signs))[:3] == ["a a>-1", "a b>-1", "b a>1"]


def test_a_header_is_no_example_in_another_case_or_in_markdown(tmp_path):
    joined = lines("input,answer", "ab,ba", "Input,ANSWER", "b,b")
    drawn = lines("| input | answer |", "|---|:---:|", "| ab | ba |", "| b | b |")
    for name, text in (("a.csv", joined), ("b.txt", drawn)):
        assert rows_of(file(tmp_path, name, text)) == ["a b>b a", "b>b"]


@pytest.mark.parametrize("header", ["p,q,sum", "x1,x2,answer"])
def test_columns_in_order_never_make_an_example_of_a_plain_header(tmp_path, header):
    path = file(tmp_path, "a.csv", lines(header, "1,2,3", "10,5,15", "4,4,8"))
    (flag,) = re.findall(r"Give (\S+),", refusal(path, "--columns=input,input,answer"))
    assert rows_of(path, flag) == ["1 | 2>3", "1 0 | 5>1 5", "4 | 4>8"]


def test_quotes_around_every_line_of_text_are_no_symbols(tmp_path):
    path = file(tmp_path, "a.txt", lines('"ab"', '""', '"b"'))
    assert rows_of(path) == ["a b", "", "b"]
    assert rows_of(path, "--read_as=text")[0] == '" a b "'


def test_columns_in_an_object_may_stand_beside_a_name_and_an_alphabet(tmp_path):
    document = {"name": "toy", "alphabet": ["a", "b"], "strings": ["ab", "b"], "labels": [1, 0]}
    assert rows_of(file(tmp_path, "a.json", json.dumps(document))) == ["a b>True", "b>False"]


PAIR = {"input": "ab", "output": "ba"}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", json.dumps({"train": [PAIR], "test": [{"input": "b"}]}), "under 'test' lack"),
        ("a.json", json.dumps({"vocab": ["a", "b"], "ab": 1, "b": 0}), "no list of records"),
        ("a.csv", lines(*(f"{n},{word}" for n, word in enumerate(WORDS))), "--columns=-,string"),
        ("a.csv", table(lambda word: f"{word},1", "string,label") + "Accepted,1", "line 30: "),
        ("a.csv", table(lambda word: f"{word},{word}", "input,answer") + "b,#NAME?", "line 30: "),
        ("a.csv", table(lambda w: f"{w},{w[0] * 3}", "text,class") + "a,aa\nb,aa", "lines 30, 31"),
        ("a.txt", table(lambda word: f"{word} {word[::-1]}"), "--pattern='{input} {answer}'"),
        ("a.txt", table(lambda word: f"a {word} SEP b"), "--pattern='{input} SEP {answer}'"),
    ],
    ids=itertools.count(),
)
def test_what_may_be_no_example_or_no_string_is_refused(tmp_path, name, text, cause):
    assert cause in refusal(file(tmp_path, name, text))
