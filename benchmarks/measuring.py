"""What the benchmarks share: a timer, Markdown rows and the data's folder."""

import os
import time
from functools import partial
from pathlib import Path


def timed(call, budget=0.3, repeats=1):
    """The shortest time in ms over `budget` seconds or `repeats` calls, and the last result."""
    times = []
    while sum(times) < budget or len(times) < repeats:
        result = None  # freed off the clock
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return 1000 * min(times), result


def ms(function, *arguments, **options):
    return timed(partial(function, *arguments, **options))[0]


def show(*cells):
    texts = (f"{c:,.{2 * (c < 100)}f}" if isinstance(c, float) else str(c) for c in cells)
    print("|", " | ".join(texts), "|", flush=True)


def data_path(*parts):
    return Path(os.environ["PGM_CSA_DATA"], *parts)
