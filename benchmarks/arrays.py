"""The hull beside Qhull, and the forest beside SciPy, on arrays in memory and on one core.

Each goes from the same NumPy arrays to its answer: plain data for streamagg, arrays for SciPy.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import click
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import ConvexHull

from benchmarks import markdown
from streamagg import Aggregator, Batch, Forest, Hull


def _fold(aggregator: Aggregator[Any], **columns: Any) -> Any:
    return aggregator.result(aggregator.seq(aggregator.zero(), Batch.of(columns)))


def _median(run: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    seconds = []
    for _ in range(repeats):
        started, answer = time.process_time(), run()
        seconds.append(time.process_time() - started)
    return statistics.median(seconds), answer


def _row(title: str, ours: float, theirs: float, *, agree: bool) -> list[str]:
    if not agree:
        sys.exit(f"{title}: the answers differ")
    return [title, f"{ours:.3f} s", f"{theirs:.3f} s", markdown.times(theirs / ours)]


def hull(title: str, points: Any, repeats: int) -> list[str]:
    x, y = points.T.copy()
    ours, vertices = _median(lambda: _fold(Hull("x", "y"), x=x, y=y), repeats)
    theirs, found = _median(lambda: points[ConvexHull(points).vertices], repeats)
    agree = vertices == np.roll(found, -found[:, 0].argmin(), axis=0).tolist()
    return _row(f"Hull of {len(points):,} {title}", ours, theirs, agree=agree)


def forest(edges: int, vertices: int, repeats: int) -> list[str]:
    """No edges are parallel, since SciPy would add those up, and no weights are equal."""
    random = np.random.default_rng(0)
    pairs = np.sort(random.integers(vertices, size=(edges, 2))) @ [vertices, 1]
    u, v = np.divmod(random.permutation(np.unique(pairs)), vertices)
    weight = 1.0 + random.permutation(len(u))

    def scipy() -> Any:
        graph = coo_array((weight, (u, v)), (vertices, vertices)).tocsr()
        return minimum_spanning_tree(graph, overwrite=True).tocoo()

    ours, result = _median(lambda: _fold(Forest("u", "v", "w"), u=u, v=v, w=weight), repeats)
    theirs, tree = _median(scipy, repeats)
    found = np.column_stack([tree.row, tree.col, tree.data])[tree.data.argsort()]
    title = f"Forest of {vertices:,} vertices and {markdown.rounded(len(u))} edges"
    return _row(title, ours, theirs, agree=result["edges"] == found.tolist())


@click.command(help=__doc__)
@click.option("--size", default=5_000_000, show_default=True, help="Points, and edges.")
@click.option("--repeats", default=5, show_default=True, help="The median counts.")
def main(size: int, repeats: int) -> None:
    random, few = np.random.default_rng(0), size // 10
    angles = (random.permutation(few) + 0.25) * 2 * np.pi / few
    rows = [
        hull("Gaussian points", random.normal(size=(size, 2)), repeats),
        hull("points on a circle", np.column_stack([np.cos(angles), np.sin(angles)]), repeats),
        forest(size, size // 25, repeats),
    ]
    print(markdown.table(["Input", "streamagg", "SciPy", "Ratio"], rows))


if __name__ == "__main__":
    main()
