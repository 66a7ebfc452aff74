"""murena's speed on generated data, beside its peers and at several sizes.

Run it from the project's folder, on an idle machine. The peers come with the `benchmark` extra.
"""

import argparse
import os
import sys
from contextlib import nullcontext

from benchmarks.speed import commands, mining, scoring
from benchmarks.speed.bench import Bench
from murena.database.embedded import embedded_server

SECTIONS = {
    "relational": mining.relational,
    "flat": mining.flat,
    "wide": mining.wide,
    "growth": mining.growth,
    "schema": mining.schema,
    "scoring": scoring.scoring,
    "commands": commands.commands,  # last: it loads the kernels here, and a child's peak memory starts at its parent's
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--db", metavar="URL", help="a server to create scratch databases on; default: an embedded one")
    parser.add_argument("--only", nargs="+", action="extend", choices=SECTIONS, help="run only these sections")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows, or in `schema` the tables")
    parser.add_argument("--cap", type=float, default=300.0, metavar="SECONDS", help="stop a peer after this long")
    parser.add_argument("--peers-python", default=sys.executable, metavar="PATH", help="a Python that has the peers")
    options = parser.parse_args()
    if not (options.scale > 0 and options.cap > 0):
        parser.error("--scale and --cap are above zero.")
    with nullcontext(options.db) if options.db else embedded_server() as server:
        bench = Bench(server, options.scale, options.cap, options.peers_python)
        print(f"{os.cpu_count()} cores, {bench.describe_server()}, scale {options.scale:g}.")
        mining.warm_up(bench)
        for name, section in SECTIONS.items():
            if name in (options.only or SECTIONS):
                print(f"\n## {name}\n\n| Work | Seconds | Ratio | Peak MB | Notes |\n|---|---|---|---|---|")
                for line in section(bench):
                    print(line, flush=True)


if __name__ == "__main__":
    main()
