"""The text formats of the UAI inference competitions, to and from arrays. Needs no pgmpy."""

import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pgm_csa.atomic import replacing
from pgm_csa.inference.factors import Factors, starts_of

MAX_CHARACTERS = 2**31
MAX_ITEMS = 2**24  # variables, factors, or all scopes together
MAX_ENTRIES = 2**27  # of all tables together
MAX_ARITY = 64  # NumPy's limit on axes
MAX_UNUSED_STATES = 2**21  # states of variables in no table: they cost a file nothing to declare
MAX_WORD = 2000
CHUNK = 2**20

FilePath = str | os.PathLike[str]


def _opener(path: FilePath) -> Callable[..., Any]:
    return gzip.open if Path(path).suffix.lower() == ".gz" else open


def write_text(path: FilePath, pieces: Iterable[str]) -> None:
    with replacing(path) as draft, _opener(path)(draft, "wt", encoding="utf-8") as file:
        file.writelines(pieces)


@contextmanager
def open_text(path: FilePath) -> Iterator[TextIO]:
    """Open text, gzipped if its name ends in .gz. Faults of content become a ValueError."""
    try:
        with _opener(path)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text, nor gzipped with a .gz name") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is a damaged or truncated gzip file: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


class _Numbers:
    """Reads a file a chunk at a time, so that a fault is found before the rest is loaded."""

    def __init__(self, file: TextIO) -> None:
        self.chunks = self._split(file)
        self.words: list[str] = []
        self.place = 0

    @staticmethod
    def _split(file: TextIO) -> Iterator[list[str]]:
        rest = ""  # the word or comment that a chunk ended in
        for _ in range(MAX_CHARACTERS // CHUNK):
            chunk = file.read(CHUNK)
            text = rest + chunk
            words = re.sub("#.*", "", text).split()
            if "#" in text[text.rfind("\n") + 1 :]:
                rest = "#"
            else:
                rest = words.pop() if chunk and not text[-1].isspace() else ""
            if len(rest) > MAX_WORD:
                raise ValueError(f"a word is longer than the limit of {MAX_WORD:,} characters")
            yield words
            if not chunk:
                return
        raise ValueError(f"the file is longer than the limit of {MAX_CHARACTERS:,} characters")

    def more(self) -> bool:
        while self.place == len(self.words):
            if (words := next(self.chunks, None)) is None:
                return False
            self.words, self.place = words, 0
        return True

    def _pieces(self, count: int, what: str) -> Iterator[list[str]]:
        while count:
            if not self.more():
                raise ValueError(f"the file is truncated: it ends before the end of {what}")
            piece = self.words[self.place : self.place + count]
            self.place += len(piece)
            count -= len(piece)
            yield piece

    def word(self, what: str) -> str:
        return next(self._pieces(1, what))[0]

    def integers(self, count: int, what: str) -> list[int]:
        words = self.words[self.place : self.place + count]
        if len(words) == count:
            self.place += count
        else:
            words = [word for piece in self._pieces(count, what) for word in piece]
        try:
            return list(map(int, words))
        except ValueError as error:
            raise ValueError(f"expected whole numbers in {what}: {error}") from None

    def count(self, what: str, limit: int) -> int:
        [value] = self.integers(1, what)
        if not 0 <= value <= limit:
            raise ValueError(f"{what} is {value}, outside the limits of 0 and {limit:,}")
        return value

    def floats(self, count: int, what: str) -> np.ndarray:
        pieces = [np.empty(0)]
        for words in self._pieces(count, what):
            try:
                pieces.append(np.array(words, np.float64))
            except ValueError:
                pieces.append(np.array([_fortran_float(word, what) for word in words]))
        return np.concatenate(pieces)

    def finish(self) -> None:
        if self.more():
            raise ValueError(
                f"unexpected {self.words[self.place][:40]!r} after the end of the data"
            )


def _fortran_float(word: str, what: str) -> float:
    try:
        return float(word.lower().replace("d", "e"))
    except ValueError:
        raise ValueError(f"{word[:40]!r} in {what} is not a number") from None


def parse_model(path: FilePath) -> tuple[str, Factors]:
    """The kind, MARKOV or BAYES, and the factors as the file has them."""
    with open_text(path) as file:
        numbers = _Numbers(file)
        kind = numbers.word("its first word").upper()
        if kind not in ("MARKOV", "BAYES"):
            raise ValueError(f"a UAI model starts with MARKOV or BAYES, not {kind[:40]!r}")
        n = numbers.count("the number of variables", MAX_ITEMS)
        cardinalities = numbers.integers(n, "the cardinalities")
        if n == 0:
            raise ValueError("the model has no variables")
        if not 1 <= min(cardinalities) <= max(cardinalities) <= MAX_ENTRIES:
            raise ValueError(f"a cardinality is outside the limits of 1 and {MAX_ENTRIES:,}")
        scopes, arities, sizes = _parse_scopes(numbers, cardinalities)

        # Each table follows its own length; read both as one stream, then take the lengths out.
        table_starts = starts_of(sizes)
        stream = numbers.floats(int(table_starts[-1]) + len(sizes), "the tables")
        heads = table_starts[:-1] + np.arange(len(sizes))
        for factor in np.flatnonzero(stream[heads] != sizes)[:1]:
            raise ValueError(
                f"table {factor} claims {stream[heads[factor]]:g} entries, "
                f"but its variables have {sizes[factor]} joint states"
            )
        numbers.finish()
        model = Factors(
            np.array(cardinalities, np.intp),
            np.array(scopes, np.intp),
            starts_of(arities),
            np.delete(stream, heads),
            table_starts,
        )
        if np.delete(model.cardinalities, model.scopes).sum() > MAX_UNUSED_STATES:
            raise ValueError(
                f"variables in no table have more states than the limit of {MAX_UNUSED_STATES:,}"
            )
        model.check_values("table {}".format)
        return kind, model


def _parse_scopes(
    numbers: _Numbers, cardinalities: list[int]
) -> tuple[list[int], list[int], list[int]]:
    scopes: list[int] = []
    arities, sizes, entries = [], [], 0
    for factor in range(numbers.count("the number of factors", MAX_ITEMS)):
        arity = numbers.count("the length of a scope", MAX_ARITY)
        scope = numbers.integers(arity, "the scopes")
        if scope and not 0 <= min(scope) <= max(scope) < len(cardinalities):
            raise ValueError(
                f"scope {factor} is {scope}, but the variables are 0 to {len(cardinalities) - 1}"
            )
        if len(set(scope)) < arity:
            raise ValueError(f"scope {factor} repeats a variable: {scope}")
        scopes += scope
        arities.append(arity)
        sizes.append(prod([cardinalities[variable] for variable in scope]))
        entries += sizes[-1]
        if entries > MAX_ENTRIES or len(scopes) > MAX_ITEMS:
            raise ValueError(
                f"the model is past the limit of {MAX_ENTRIES:,} table entries "
                f"or {MAX_ITEMS:,} scope members"
            )
    return scopes, arities, sizes


def parse_evidence(path: FilePath) -> dict[int, int]:
    """{variable: state} from `count variable state ...`, or the older `1 count variable ...`."""
    with open_text(path) as file:
        numbers, values = _Numbers(file), []
        while numbers.more():
            values.append(numbers.count("a number of the evidence", MAX_ENTRIES))
            if len(values) > 2 * max(values[:2]) + 2:
                break
        if len(values) % 2 == 0 and values[:1] == [1]:
            del values[0]
        if values and len(values) != 1 + 2 * values[0]:
            raise ValueError(
                f"expected one sample: the count {values[0]}, then that many variable-state pairs"
            )
        evidence: dict[int, int] = {}
        for variable, state in zip(values[1::2], values[2::2], strict=True):
            if evidence.setdefault(variable, state) != state:
                raise ValueError(f"variable {variable} is observed in two different states")
        return evidence


def format_model(kind: str, model: Factors) -> Iterator[str]:
    """The lines of a model file. Every value reads back as the same float."""
    yield f"{kind}\n{len(model.cardinalities)}\n{_spaced(model.cardinalities)}\n{len(model)}\n"
    for factor in range(len(model)):
        yield f"{model.arities[factor]} {_spaced(model.scope(factor))}\n"
    for values in np.split(model.tables, model.table_starts[1:])[:-1]:
        yield f"\n{len(values)}\n{_spaced(values)}\n"


def format_marginals(model: Factors, beliefs: np.ndarray) -> str:
    parts = np.split(beliefs, model.state_starts[1:-1])
    return f"MAR\n{len(parts)} {' '.join(f'{len(part)} {_spaced(part)}' for part in parts)}\n"


def format_assignment(states: np.ndarray) -> str:
    return f"MAP\n{len(states)} {_spaced(states)}\n"


def format_partition(log_partition: float) -> str:
    """The competitions ask for the logarithm to base 10."""
    return f"PR\n{float(log_partition / np.log(10))}\n"


def _spaced(values: np.ndarray) -> str:
    return " ".join(map(repr, values.tolist()))
