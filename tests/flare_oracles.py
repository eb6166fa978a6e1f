"""FLaRe's languages from their definitions, on tokens that are joined without spaces."""

import math
import operator
import re


def marked(arrange):
    return lambda s: s.count("#") == 1 and s.split("#")[1] == "".join(arrange(s.split("#")[0]))


def equation(pattern, function):
    def is_member(s):
        found = re.fullmatch(pattern.replace("N", "([01]+)"), s)
        numbers = [int(bits[::-1], 2) for bits in found.groups()] if found else None
        return bool(found) and function(*numbers[:-1]) == numbers[-1]

    return is_member


def cycle(s):
    return bool(re.fullmatch("[<>=]*[0-4]", s)) and (s.count(">") - s.count("<")) % 5 == int(s[-1])


def modular(s):
    if not re.fullmatch(r"[0-4]([-+*][0-4])*=[0-4]", s):
        return False
    value, signs = int(s[0]), {"+": operator.add, "-": operator.sub, "*": operator.mul}
    for sign, digit in re.findall(r"([-+*])(.)", s):
        value = signs[sign](value, int(digit)) % 5
    return value == int(s[-1])


def dyck(s):
    pattern = ""
    for _ in range(3):
        pattern = rf"(?:\(0{pattern}\)0|\(1{pattern}\)1)*"
    return bool(re.fullmatch(pattern, s))


def stack(s):
    if not (found := re.fullmatch("([01]*)((?:POP|PUSH[01])*)#([01]*)", s)):
        return False
    bits = found[1] + found[2].replace("PUSH", "")
    while (shorter := re.sub("[01]POP", "", bits)) != bits:
        bits = shorter
    return bits == found[3][::-1]


ORACLES = {
    "even-pairs": lambda s: s[:1] == s[-1:],
    "repeat-01": lambda s: s == "01" * (len(s) // 2),
    "parity": lambda s: s.count("1") % 2 == 1,
    "cycle-navigation": cycle,
    "modular-arithmetic-simple": modular,
    "dyck-2-3": dyck,
    "first": lambda s: s.startswith("1"),
    "majority": lambda s: s.count("1") > s.count("0"),
    "stack-manipulation": stack,
    "marked-reversal": marked(reversed),
    "unmarked-reversal": lambda s: s == (half := s[: len(s) // 2]) + half[::-1],
    "marked-copy": marked(str),
    "missing-duplicate-string": lambda s: (
        s.count("_") == 1 and bool(re.fullmatch(r"(.*)\1", s.replace("_", "1")))
    ),
    "odds-first": marked(lambda w: (c for _, c in sorted(enumerate(w), key=lambda p: p[0] % 2))),
    "binary-addition": equation(r"N\+N=N", operator.add),
    "binary-multiplication": equation("N\N{MULTIPLICATION SIGN}N=N", operator.mul),
    "compute-sqrt": equation("N=N", math.isqrt),
    "bucket-sort": marked(sorted),
}
