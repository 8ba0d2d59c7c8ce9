"""Spreading work over cores, with a progress bar when it is long and someone is watching."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import cache
from operator import length_hint
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")


def progress(items: Iterable[Item], label: str | None, total: int | None = None) -> Iterable[Item]:
    """A bar on terminals only, and none without a label."""
    return tqdm(items, label, total, leave=False, delay=0.5, disable=None if label else True)


def parallel_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None,
    label: str | None = None,
    total: int | None = None,
) -> list[Result]:
    """On threads, as the heavy calls release the GIL, unless joblib is set to another backend."""
    total = length_hint(items) if total is None else total
    if total == 1:
        return [function(item) for item in items]
    with one_blas_thread():
        run = Parallel(n_jobs, prefer="threads", return_as="generator")
        return list(progress(run(delayed(function)(item) for item in items), label, total))


def one_blas_thread() -> AbstractContextManager[Any]:
    """For work that is already spread over the cores, or too small to gain from them."""
    return _controller().limit(limits=1)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
