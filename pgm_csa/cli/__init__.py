"""The `pgm-csa` command.

Each command is a module with `add_arguments(parser)` and `run(arguments)`, and a docstring for its
help. It imports heavy libraries inside `run`, so that `--help` is quick.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

from pgm_csa.cli import infer

COMMANDS = {"infer": infer}
# 2 is argparse's, for a wrong command line; the last two are the shell's, for those signals.
BAD_INPUT, OUT_OF_MEMORY, INTERRUPTED, BROKEN_PIPE = 1, 3, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="pgm-csa", description="Graphical models, fast.")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        )
    arguments = parser.parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # pgmpy's, on import
            COMMANDS[arguments.command].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        return BROKEN_PIPE
    except (ValueError, OSError) as error:
        print(f"pgm-csa: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except MemoryError:
        print("pgm-csa: error: out of memory", file=sys.stderr)
        return OUT_OF_MEMORY
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
