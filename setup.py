"""Compiles every Cython kernel in the package; the rest of the build is in pyproject.toml."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
}
extensions = [
    Extension(f"pgm_csa.{source.stem}", [str(source)], extra_compile_args=["-O3", "-g0"])
    for source in sorted(Path("pgm_csa").glob("*.pyx"))
]
setup(ext_modules=cythonize(extensions, build_dir="build", compiler_directives=DIRECTIVES))
