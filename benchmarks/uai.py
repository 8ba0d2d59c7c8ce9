"""Accuracy, time and memory on the UAI 2014 models in $PGM_CSA_DATA/uai.

python benchmarks/uai.py exact | bounded | loopy | map [NAME ...]
"""

import argparse
import os
import resource
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from pgm_csa import JoinGraphPropagation, LoopyBeliefPropagation, read_uai, read_uai_evidence

ENGINES = {
    "exact": JoinGraphPropagation,
    "bounded": partial(JoinGraphPropagation, max_work=0, max_cluster_size=2**20),
    "loopy": LoopyBeliefPropagation,
}


def published(path):
    return np.array(Path(path).read_text().split()[1:], float)


def variation_errors(marginals, path):
    """The total-variation distance of each unobserved variable from its published marginal."""
    numbers, place, errors = published(path), 1, []
    for variable in range(int(numbers[0])):
        count = int(numbers[place])
        if answer := marginals.get(f"var_{variable}"):
            errors.append(abs(answer.values - numbers[place + 1 : place + 1 + count]).sum() / 2)
        place += count + 1
    return np.array(errors)


def run_marginals(paths, make_engine):
    print("model                seconds  exact  converged  mean error  max error  log10 Z matches")
    rows = []
    for path in paths:
        start = time.perf_counter()
        model, evidence = read_uai(path), read_uai_evidence(f"{path}.evid")
        engine = make_engine(model)
        marginals = engine.query([v for v in model if v not in evidence], evidence, joint=False)
        seconds, exact, converged = time.perf_counter() - start, engine.exact, engine.converged
        errors = variation_errors(marginals, f"{path}.MAR")
        log10_z = engine.log_partition(evidence) / np.log(10) if exact else np.nan
        matches = float(f"{log10_z:.6g}") == published(f"{path}.PR")[0]
        rows.append((seconds, exact, converged, errors.mean(), errors.max(), matches))
        print(f"{path.stem:20}", "{:7.3f}{:7}{:11}{:12.6f}{:11.1e}{:17}".format(*rows[-1]))
    seconds, exact, converged, means, worst, matches = np.transpose(rows)
    print(
        f"{len(rows)} models: {seconds.mean():.3f} s each, {exact.sum():.0f} exact, "
        f"{converged.sum():.0f} converged, mean error {means.mean():.4f}, largest "
        f"{worst.max():.1e}, log10 Z to six digits on {matches.sum():.0f}"
    )


def energy(model, states):
    return -sum(np.log(f.values[tuple(states[v] for v in f.variables)]) for f in model.factors)


def run_assignments(paths):
    for path in paths:
        model = read_uai(path)
        given = dict(zip(model, published(f"{path}.MAP")[1:].astype(int), strict=True))
        print(f"{path.stem}: the given assignment's energy is {energy(model, given):.4f}")
        for make_engine in (JoinGraphPropagation, LoopyBeliefPropagation):
            start = time.perf_counter()
            engine = make_engine(model)
            best, seconds = engine.map_query(), time.perf_counter() - start
            print(
                f"  {make_engine.__name__:23} {energy(model, best):10.4f} in {seconds:.3f} s, "
                f"exact: {engine.exact}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=[*ENGINES, "map"])
    parser.add_argument("names", nargs="*", default=[""], help="only models that start like this")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    folder = Path(os.environ["PGM_CSA_DATA"], "uai", "MAP" if arguments.run == "map" else "MAR")
    paths = [p for p in sorted(folder.glob("*.uai")) if p.name.startswith(tuple(arguments.names))]
    if arguments.run == "map":
        run_assignments(paths)
    else:
        run_marginals(paths, ENGINES[arguments.run])
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
