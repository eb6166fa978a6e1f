"""Plain files that are easy to misread, each with its right value or its refusal."""

import dataclasses
import gzip
import io
import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

import jflt
from jflt.data.files.layouts import read_corpus
from jflt.data.files.plain import reader
from jflt.data.files.reading import checked
from jflt.runs.experiment import resolve
from jflt.sweeps.grid import expand
from tests.conftest import ROOT

INPUTS = ROOT / "tests" / "fixtures" / "inputs" / "datasets"
FOUR = ["0110", "01", "111", "1001"], [1, 0, 0, 1]


def read(path, alphabet=(), read_as=None, columns=None, tokens=None):
    """Gives the one split's strings and labels. Long tokens get spaces between them."""
    reading = dataclasses.replace(
        checked(read_as, columns, None, tokens), alphabet=frozenset(alphabet)
    )
    (split,) = read_corpus(path, reading).splits
    gap = " " if any(len(symbol) > 1 for string in split.strings for symbol in string) else ""
    return list(map(gap.join, split.strings)), split.members


def file(folder, name, text):
    """Without a text, the name is a fixture's."""
    if text is None:
        return INPUTS / name
    (folder / name).write_text(text, "utf-8")
    return folder / name


def brief(value):
    return str(value)[:24]


@pytest.mark.parametrize(
    ("name", "text", "said", "expected"),
    [
        ("abbadingo.txt", None, {}, (["", "11", "1", "101", "01", "0"], [1, 1, 0, 1, 0, 1])),
        ("pautomac.train", None, {}, (["012", "", "22", "1001"], None)),
        ("pautomac.train", None, {"read_as": "text"}, (["43", "3012", "0", "222", "41001"], None)),
        ("ended.txt", None, {}, (["(x x)", "(x (y y) x)", "(y y) (x x)"], None)),
        ("string_y.csv", None, {}, (["0110", "01", "111"], [1, 0, 0])),
        ("comma_header.txt", None, {}, FOUR),
        ("comma_label.txt", None, {"columns": "string,label"}, FOUR),
        ("comma_label.txt", None, {"read_as": "csv"}, FOUR),
        ("comma_label.txt", None, {"alphabet": "01"}, FOUR),
        (
            "comma_label.txt",
            None,
            {"alphabet": "01,"},
            (["0110,1", "01,0", "111,0", "1001,1"], None),
        ),
        ("space_label.txt", None, {"columns": "string,label"}, FOUR),
        ("space_label.txt", None, {"alphabet": "01"}, FOUR),
        ("labelfirst.csv", None, {}, (["0110", "01", "111", "1"], [1, 0, 0, 0])),
        ("wordtok2.txt", None, {}, (["a b", "b a", "input", "a input"], None)),
        ("multiline.csv", None, {}, (["0110", "01"], [1, 0])),
        ("inch.csv", None, {}, (["0110", "01"], [1, 0])),
        ("listcell.csv", None, {}, (["ab", "bba"], [1, 0])),
        ("cat.txt", None, {}, (["0110", "01", "111", "00"], None)),
        ("pairs.jsonl", None, {"columns": "string,label"}, (["abba", "ab"], [1, 0])),
        ("pairs.jsonl", None, {"columns": "string"}, (["abba 1", "ab 0"], None)),
        ("inttok.jsonl", None, {}, (["0110", "01"], [1, 0])),
        ("arr.json", None, {}, (["abba", "", "ab", "bab"], [1, 1, 0, 1])),
        ("a.json", '["01", "1"]', {}, (["01", "1"], None)),
        ("a.txt", "2 2\n-1 2 0 1\n-1 0", {}, (["01", ""], None)),
        ("a.txt", "0 1\n1 0\n1 1\n1 1", {}, (["01", "10", "11", "11"], None)),
        ("a.txt", "input\na input\na", {}, (["input", "a input", "a"], None)),
        ("a.txt", "1 a b\n0 b", {"columns": "label,string"}, (["ab", "b"], [1, 0])),
        ("a.txt", "a,b, TRUE\nb FALSE", {}, (["a,b,", "b"], [1, 0])),
        ("a.txt", '"01"\t1\n"1"\t0', {}, (["01", "1"], [1, 0])),
        ("a.txt", "a b\nab\nba\nbb", {"tokens": "characters"}, (["a b", "ab", "ba", "bb"], None)),
        ("a.txt", "[]\n[ ]\n[ [ ] ]", {"tokens": "spaces"}, (["[]", "[ ]", "[ [ ] ]"], None)),
        ("a.csv", "[0 1 1],1\n[],0", {}, (["011", ""], [1, 0])),
        ("a.csv", "['a' 'b'],1\n['b'],0", {}, (["ab", "b"], [1, 0])),
        ("a.csv", "[],1\n[[],0\n[],1", {}, (["[]", "[[]", "[]"], [1, 0, 1])),
        ("a.csv", "'0,1\n1,0", {"alphabet": "'01"}, (["'0", "1"], [1, 0])),
        ("a.csv", "1e+1,1\n+e1,0", {}, (["1e+1", "+e1"], [1, 0])),
        ("a.csv", "x,y\n01,1\n1,0", {}, (["01", "1"], [1, 0])),
        ("a.csv", "7,01,1\n8,1,0", {"columns": "-,string,label"}, (["01", "1"], [1, 0])),
        ("a.csv", "input,target\n01,1", {"columns": "string,label"}, (["01"], [1])),
        ("a.csv", "n,OK,w\n7,1,01", {"columns": "label=ok,string=W"}, (["01"], [1])),
        ("a.csv", "string,ok\n01,1", {"columns": "string=string"}, (["01"], None)),
        ("a.csv", "string,label\n01,1\nstring,label\n1,0", {}, (["01", "1"], [1, 0])),
    ],
    ids=brief,
)
def test_the_right_value(tmp_path, name, text, said, expected):
    assert read(file(tmp_path, name, text), **said) == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("pointer.csv", None, "is a Git LFS pointer"),
        ("bool.txt", None, "line 1: .*'false', may be a label.*--columns=string,label"),
        ("space_label.txt", None, "line 1: .*may be a label.*--columns=string,label"),
        ("comma_label.txt", None, "line 1: .*may be a label.*--columns=string,label"),
        ("pairs.jsonl", None, "line 1: .*may be a label.*--columns=string,label"),
        ("excel_sci.csv", None, "line 4: a spreadsheet"),
        ("nullsplit.jsonl", None, "line 2: this string has no split"),
        ("a.txt", "0 1 1,1\n1 0,0", "line 1: .*--columns=string,label"),
        ("a.txt", "1 a b\n0 b", "line 1: .*--columns=label,string"),
        ("a.txt", "5 2\n1 0\n0 1 1\n1 2 1 1", "line 1: the header promises 5 strings, and 3"),
        ("a.txt", "3 2\n1 0\n0 2 1\n1 2 1 1", "line 3: expected a label, a length"),
        ("a.txt", "2 1\n1 1 0\n0 1 1", "line 3: there are more symbols"),
        ("a.txt", "2 2\n1 0\n2 1 1", "line 2: .*a label or a length"),
        ("a.txt", "a b END\na b", "line 2: END closes other strings"),
        ("a.txt", "01\n11\ufeff01", "line 2: a byte-order mark"),
        ("a.csv", "01,1\nstring,label\n10,0", "line 1: this looks like data"),
        ("a.csv", "x,y\nxy,1\nyx,0", "line 1: this may be a header"),
        ("a.csv", 'string,label,note\n0,1,"a\n1,0,"b\n', "line 2: .*quote is not closed"),
        ("a.csv", '"0\n1",1', "line 1: this string runs over several lines"),
        ("a.csv", "string,label,split\n0,1,train.\n1,0,train", "line 3: spell the splits"),
        ("a.csv", "input,targets\n1 2,1 3\n4 4,4", "line 3: 1 targets for 2 symbols"),
        ("a.csv", "input,target\n011,true\n110,flase", "line 3: 'flase' is not a label"),
        ("a.json", '[{"string": "0", "label": 1}, {"string": "1"}]', "record 2: '' is not a label"),
    ],
    ids=brief,
)
def test_audit_and_training_refuse_alike(tmp_path, name, text, cause):
    path = file(tmp_path, name, text)
    for action in (jflt.audit, lambda data: resolve(jflt.Config(data=data))):
        with pytest.raises(jflt.UsageError, match=f"(?s){name}.*{cause}"):
            action(path)


def test_files_that_are_not_text_are_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("train.txt"), io.BytesIO())
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"01\n"))
    (tmp_path / "a.fst").write_bytes((2125659606).to_bytes(4, "little") + b"\6\0\0\0vector")
    kinds = {"xlsx": "workbook", "tar": "archive", "gz": "archive", "fst": "binary FST"}
    for suffix, kind in kinds.items():
        with pytest.raises(jflt.UsageError, match=f"is a .*{kind}"):
            jflt.audit(tmp_path / f"a.{suffix}")


def test_a_file_without_labels_lists_members_unless_it_withholds_them(tmp_path):
    found = jflt.audit(INPUTS / "unlabelled.txt", "dyck-1")
    assert found["wrong_labels"] == 3 and [e["line"] for e in found["examples"]] == [3, 4, 5]
    assert jflt.audit(INPUTS / "abbadingo.txt", "parity")["wrong_labels"] == 0
    withheld = file(tmp_path, "test.a", "2 2\n-1 1 1\n-1 3 1 1 1")
    assert jflt.audit(withheld, "parity")["wrong_labels"] == 0
    labelled = resolve(jflt.Config("dyck-1", data=INPUTS / "unlabelled.txt", task="classify"))
    assert sum(len(split.words) for split in labelled.splits()) == 5


def sizes(data):
    return [(s["name"], s["role"], s["strings"]) for s in jflt.audit(data)["splits"]]


def test_splits_with_other_names(tmp_path):
    assert sizes(INPUTS / "splits") == [("train_short", "train", 6), ("test_long", "test", 5)]
    three = [("train", "train", 3), ("dev", "validation", 1), ("test", "test", 2)]
    assert sizes(INPUTS / "suffixes") == sizes(INPUTS / "suffixes" / "toy") == three
    assert sizes(INPUTS / "suffixes" / "toy.train") == three[:1]
    folder = shutil.copytree(INPUTS / "splits", tmp_path / "splits")
    shutil.copy(folder / "train_short.txt", folder / "train_long.txt")
    with pytest.raises(jflt.UsageError, match="several datasets"):
        sizes(folder)
    (folder / "train_long.txt").rename(folder / "train.txt")
    assert [name for name, *_ in sizes(folder)] == ["train", "test_long"]
    (folder / "train.txt").unlink()
    (folder / "train_short.txt").rename(folder / "learn.txt")
    with pytest.raises(jflt.UsageError, match=r"if that is learn\.txt, rename it"):
        sizes(folder)


def test_a_split_of_single_tokens_is_cut_as_the_others_are(tmp_path):
    file(tmp_path, "train.txt", "PUSH POP\t1\nPOP PUSH\t0")
    file(tmp_path, "test.txt", "PUSH\t0")
    assert read_corpus(tmp_path).splits[1].strings == [("PUSH",)]


def test_training_reads_once_and_says_what_audit_says(cli, monkeypatch):
    shutil.copy(INPUTS / "tokens_true.txt", "a.txt")
    opened, read_all_lines = [], reader.read_all_lines
    monkeypatch.setattr(reader, "read_all_lines", lambda p: opened.append(p) or read_all_lines(p))
    status, out, err = cli("--data=a.txt", "--d_model=4", "--epochs=1", "--json")
    assert status == 0 and json.loads(out)["config"]["task"] == "classify" and len(opened) == 1
    said = (
        "Read 8 strings from a.txt.\n"
        "  The format is text.\n"
        "  Column 1 has the string, and column 2 has the label.\n"
        "  The symbols are the tokens between spaces.\n"
    )
    assert said in err and said in cli("audit", "--data=a.txt")[1]
    as_tokens = cli("audit", "--data=a.txt", "--columns=string", "--json")[1]
    assert json.loads(as_tokens)["splits"][0]["lengths"] == [4, 4]


def test_a_language_settles_whether_true_is_a_symbol():
    strings, labels = read(INPUTS / "bool.txt", ["and", "or", "not", "true", "false"])
    assert (strings, labels) == ((INPUTS / "bool.txt").read_text().splitlines(), None)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--lang=parity --tokens=spaces", "--tokens applies to --data"),
        ("--data=a.csv --columns=label", "with one string"),
        ("--data=a.csv --columns=string,lable", "Did you mean 'label'"),
        ("--data=a.csv --columns=string=w,label=okay", "line 1: there is no column 'okay'"),
        ("--data=a.csv --read_as=abbadingo", "line 1: expected the number of strings"),
    ],
)
def test_flags_that_cannot_apply(cli, flags, cause):
    Path("a.csv").write_text("w,ok\n01,1")
    status, _, err = cli(*flags.split())
    assert status == 2 and cause in err


def test_columns_keep_their_commas_in_a_sweep(tmp_path):
    rows = "".join(f"{n:b},{n % 2},{int(n % 3 == 0)}\n" for n in range(30))
    path = file(tmp_path, "a.csv", f"w,odd,triple\n{rows}")
    grid = expand({"data": str(path), "columns": ["string=w,label=odd", "string=w,label=triple"]})
    members = [sum(s.targets.sum() for s in point.experiment.splits()) for point in grid.points]
    assert members == [15, 10]


def test_a_hash_in_a_flag_file_is_no_comment_and_says_so(cli):
    _, _, err = cli("sample", f"--flagfile={INPUTS / 'rc.flags'}")
    assert "rc.flags, line 1: '# mine' is part of the value" in err
    Path("symbol").write_text("--lang=regex:a#b\n--lengths=3\n--count=1")
    _, out, err = cli("sample", "--flagfile=symbol")
    assert out.startswith("a#b\n") and not err


def test_strings_that_end_closes_can_be_trained_on():
    arcs = {0: {"(x": 1, "(y": 2}, 1: {"x)": 0, "(y": 3}, 2: {"y)": 0}, 3: {"y)": 1}}
    splits = resolve(jflt.Config(jflt.dfa(arcs, [0]), data=INPUTS / "ended.txt")).splits()
    assert sorted(len(word) for split in splits for word in split.words) == [2, 4, 4]
