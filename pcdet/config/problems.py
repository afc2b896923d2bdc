"""What is wrong with a config, in words that say where to put it right."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice

from pydantic import ValidationError

from pcdet.config.layers import ConfigLayer, Key, blame, dotted
from pcdet.config.section import ANY, Problem
from pcdet.errors import UserError, suggest

MAX_SHOWN = 5

_JARGON = re.compile(r"^(Value error,|\w+(?= should)) | after validation|, unable to parse.*")
_EXPECTED = {
    "model_type": "should be a section of keys",
    "dict_type": "should be a section of keys",
    "tuple_type": "should be a list, as in [a, b]",
    "path_type": "should be a path",
}


class Problems(UserError):
    """Raised where only a `Config` is at hand. Whoever has its layers can add the places."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = _first_few(problems)
        super().__init__("\n".join(problem.text for problem in self.problems))


def refuse(problems: Iterable[Problem], layers: Sequence[ConfigLayer]) -> None:
    """Raise the first few problems, if there are any, each after the place where it was written."""
    if lines := [f"{blame(layers, *problem.keys)}: {problem.text}" for problem in _first_few(problems)]:
        raise UserError("\n".join(lines)) from None


def _first_few(problems: Iterable[Problem]) -> list[Problem]:
    return list(dict.fromkeys(islice(problems, MAX_SHOWN)))


def type_problems(error: ValidationError, known: Sequence[Key], prefix: Key = ()) -> Iterator[Problem]:
    """Pydantic's findings on a section that lies under `prefix`, and has the `known` keys."""
    findings = [((*prefix, *(str(part) for part in item["loc"] if part != "[key]")), item) for item in error.errors()]
    # A misspelt key is often why another is missing, so it goes first.
    for key, finding in sorted(findings, key=lambda pair: pair[1]["type"] != "extra_forbidden"):
        kind, given = finding["type"], reprlib.repr(finding["input"])
        if kind == "extra_forbidden":
            text = f"unknown key '{dotted(key)}'. {_nearest_key(key, known)}"
        elif kind == "missing" and isinstance(finding["input"], list):
            key, text = key[:-1], f"{dotted(key[:-1])} is {given}, which is too short a list."
        elif kind == "missing":
            text = f"{dotted(key)} is missing. Set it, or name a base that does."
        elif kind == "too_short" and any(other[: len(key)] == key != other for other, _ in findings):
            continue  # The list is short only because one of its items was refused.
        else:
            expected = _EXPECTED.get(kind, _JARGON.sub("", finding["msg"]))
            text = f"{dotted(key)} is {'empty' if finding['input'] is None else given}, but {expected}."
        yield Problem(text, (key,))


def _nearest_key(key: Key, known: Sequence[Key]) -> str:
    siblings = [
        other[-1]
        for other in known
        if len(other) == len(key) and all(part in (ANY, given) for part, given in zip(other[:-1], key, strict=False))
    ]
    elsewhere = [other for other in known if key[-1].lower() in (other[-1], dotted(other))]
    if elsewhere and not get_close_matches(key[-1].lower(), siblings, cutoff=0.8):
        nested = " In a file, each dot is a level of indentation." if "." in key[-1] else ""
        shallowest = min(elsewhere, key=len)
        return f"Did you mean '{dotted(shallowest)}'?{nested}"
    return suggest(key[-1], siblings) if siblings else "Nothing there takes options."
