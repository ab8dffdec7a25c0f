"""Generators of the benchmark hypergraph families from the literature."""

import itertools
import random
from collections.abc import Generator

import numpy as np

from fibad_solver.core.family import SetFamily
from fibad_solver.kernels.sets import compute_offsets, renumber_items
from fibad_solver.runtime.budget import Budget, iter_within_limits, public_function
from fibad_solver.runtime.errors import InputError
from fibad_solver.runtime.specs import build_from_spec

GENERATORS = {
    "matching": "fibad_solver.sat.generate:build_matching",
    "dual-matching": "fibad_solver.sat.generate:build_dual_matching",
    "threshold": "fibad_solver.sat.generate:build_threshold_graph",
    "self-dual-threshold": "fibad_solver.sat.generate:build_self_dual_threshold",
    "self-dual-fano": "fibad_solver.sat.generate:build_self_dual_fano",
    "random": "fibad_solver.sat.generate:draw_random_edges",
    "path": "fibad_solver.sat.generate:build_path",
    "cycle": "fibad_solver.sat.generate:build_cycle",
}
"""The parameters of each function are the settings of its spec. `n` is the number of vertices."""

# Each limit corresponds to a few hundred megabytes.
_MAX_VERTICES, _MAX_TOTAL_SIZE = 10_000_000, 50_000_000
_MAX_EXPONENT = 64
"""Size estimates cap exponents at this value, far above the limits, so that they cannot overflow."""

_FANO_LINES = np.array([[0, 1, 2], [0, 3, 6], [0, 4, 5], [1, 3, 4], [1, 5, 6], [2, 3, 5], [2, 4, 6]])


@public_function
def generate(spec: str, *, time_limit: float | None = None, memory_limit: int | str | None = None) -> SetFamily:
    """Generate a benchmark hypergraph from the literature.

    Parameters
    ----------
    spec : str
        A family and its number of vertices, such as ``"matching:n=20"``. The families are ``matching``,
        ``dual-matching``, ``threshold``, ``self-dual-threshold``, ``self-dual-fano``, ``path``, ``cycle`` and
        ``random``. The last also takes the number of edges ``m``, a ``seed``, and either ``p``, or
        ``size`` with an optional ``max_size``.
    time_limit : float, optional
        Maximum run time in seconds.
    memory_limit : int or str, optional
        Maximum size of the hypergraph, in bytes or as text such as ``"4GB"``.

    Returns
    -------
    SetFamily
        The edges, over the vertices 1 to ``n``.

    Raises
    ------
    InputError
        If ``spec`` is invalid, or has over 10 million vertices or a total edge size over 50 million.
    TimeLimitError, MemoryLimitError
        If a limit is exceeded.

    Examples
    --------
    >>> generate("cycle:n=4").to_lists()
    [[1, 2], [2, 3], [3, 4], [1, 4]]
    """
    if str(spec).partition(":")[0].strip().lower() not in GENERATORS:
        raise InputError(f"{spec!r} is not a hypergraph family. Choose from: {', '.join(GENERATORS)}.")
    return build_from_spec(spec, GENERATORS, Generator)  # the last argument only names the kind of spec in errors


def draw_permutations(edges: SetFamily, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the new index of each vertex, and the edge indices in their new order."""
    rng = np.random.RandomState(seed)  # unlike `np.random.Generator`, its stream is stable across NumPy releases
    return rng.permutation(len(edges.labels)).astype(np.int32), rng.permutation(len(edges))


def shuffle_hypergraph(edges: SetFamily, seed: int) -> SetFamily:
    """Return an isomorphic hypergraph, with the vertices and the order of the edges permuted."""
    new_vertex_ids, edge_order = draw_permutations(edges, seed)
    return SetFamily(*renumber_items(edges.offsets, edges.items, new_vertex_ids), edges.labels).take(edge_order)


def build_matching(n: int = 0) -> SetFamily:
    """Return n/2 disjoint pairs, which have 2^(n/2) minimal transversals."""
    _validate_size("matching", n, total_size=n)
    return _join_blocks(n, [np.arange(n).reshape(-1, 2)])


def build_dual_matching(n: int = 0) -> SetFamily:
    """Return the 2^(n/2) minimal transversals of the matching, whose dual is the n/2 pairs."""
    _validate_size("dual-matching", n, total_size=n // 2 * 2 ** min(max(0, n // 2), _MAX_EXPONENT))
    return _join_blocks(n, [_build_product(np.arange(n).reshape(-1, 2, 1))])


def build_threshold_graph(n: int = 0) -> SetFamily:
    """Return the n^2/4 pairs whose larger vertex is even, which have n/2 + 1 minimal transversals."""
    _validate_size("threshold", n, total_size=n**2 // 2)
    return _join_blocks(n, [np.column_stack([np.arange(larger), np.full(larger, larger)]) for larger in range(1, n, 2)])


def build_self_dual_threshold(n: int = 0) -> SetFamily:
    """Return the threshold graph on n - 2 vertices, made self-dual: (n - 2)^2/4 + n/2 + 1 edges."""
    _validate_size("self-dual-threshold", n, total_size=9 * n**2 // 8, min_n=4)
    # A transversal omits at most one even vertex. It contains all vertices below it, and the even ones above it.
    transversals = [np.r_[: max(0, omitted), omitted + 2 : n - 2 : 2][None] for omitted in range(-1, n - 2, 2)]
    return _make_self_dual(n, [build_threshold_graph(n - 2).items.reshape(-1, 2)], transversals)


def build_self_dual_fano(n: int = 0) -> SetFamily:
    """Return k = (n - 2)/7 disjoint Fano planes, made self-dual: 7^k + 7k + 1 edges."""
    total_size = 3 * n // 7 * 7 ** min(max(0, n // 7), _MAX_EXPONENT)
    _validate_size("self-dual-fano", n, total_size, min_n=9, n_step=7)
    planes = np.arange(0, n - 2, 7)[:, None, None] + _FANO_LINES
    # A Fano plane is self-dual, so a transversal of several planes is a union of one line from each.
    return _make_self_dual(n, list(planes), [_build_product(planes)])


def build_path(n: int = 0) -> SetFamily:
    """Return the pairs of consecutive vertices. The Padovan numbers count the minimal transversals."""
    _validate_size("path", n, total_size=2 * n, n_step=1)
    return _join_blocks(n, [np.arange(n - 1)[:, None] + [0, 1]])


def build_cycle(n: int = 0) -> SetFamily:
    """Return the path with the edge {1, n}. The Perrin numbers count the minimal transversals."""
    _validate_size("cycle", n, total_size=2 * n, min_n=3, n_step=1)
    return _join_blocks(n, [np.arange(n - 1)[:, None] + [0, 1], np.array([[0, n - 1]])])


def draw_random_edges(
    n: int = 0, m: int = 0, p: float | None = None, size: int = 0, max_size: int | None = None, seed: int = 0
) -> SetFamily:
    """Return `m` independent, non-empty random edges. An edge may equal or contain another.

    Either an edge contains each vertex with probability `p`, or its size is uniform from `size` to `max_size`.
    """
    if m < 1 or (p is not None) == bool(size) or not (size or max_size is None):
        raise InputError(
            "random needs n, m, and either a probability or a size: "
            "random:n=50,m=100,p=0.8 or random:n=50,m=100,size=3."
        )
    if p is not None and not 0 < p <= 1:
        raise InputError(f"The setting p of random must be above 0 and at most 1, got {p}.")
    max_size = size if max_size is None else max_size
    if size and not 1 <= size <= max_size <= n:
        raise InputError("The settings of random must satisfy 1 <= size <= max_size <= n.")
    mean_size = max(1, p * min(abs(n), _MAX_VERTICES)) if p else min(size + max_size, 2 * _MAX_VERTICES) / 2
    _validate_size("random", n, int(min(m, _MAX_TOTAL_SIZE + 1) * mean_size), min_n=1, n_step=1)
    rng = random.Random(seed)
    size_rng = np.random.RandomState(rng.getrandbits(32))
    if p is None:
        sizes = size_rng.randint(size, max_size + 1, m)
    else:
        # A size is binomial(n, p), conditioned on being >= 1: draw the index of the first success, and add the number
        # of successes after it. Only the size is kept, and the vertices are sampled uniformly below.
        first_vertex_weights = np.power(1 - p, np.arange(n))
        sizes = 1 + size_rng.binomial(
            n - 1 - size_rng.choice(n, m, p=first_vertex_weights / first_vertex_weights.sum()), p
        )
    edges = (sorted(rng.sample(range(n), edge_size)) for edge_size in iter_within_limits(sizes.tolist(), "the edges"))
    items = np.fromiter(itertools.chain.from_iterable(edges), np.int32, sizes.sum())
    return SetFamily(compute_offsets(sizes), items, tuple(range(1, n + 1)))


def _validate_size(name: str, n: int, total_size: int, min_n: int = 2, n_step: int = 2) -> None:
    """Check that `n` is `min_n` plus a multiple of `n_step`, and that the estimated sum of edge sizes is in bounds."""
    if n < min_n or (n - min_n) % n_step:
        raise InputError(
            f"In {name}:n={n}, the number of vertices must be n={min_n}, {min_n + n_step}, {min_n + 2 * n_step}, ..."
        )
    if n > _MAX_VERTICES or total_size > _MAX_TOTAL_SIZE:
        raise InputError(
            f"{name}:n={n} is too large. A generated hypergraph has at most {_MAX_VERTICES:,} vertices, "
            f"and a total edge size of at most {_MAX_TOTAL_SIZE:,}."
        )
    Budget().check_memory(4 * total_size + 40 * n, f"{name}:n={n}")  # int32 items, and Python integers as labels


def _join_blocks(n: int, blocks: list[np.ndarray]) -> SetFamily:
    """Return the rows of matrices as edges over the labels 1 to `n`. A row has increasing vertex indices."""
    sizes = np.concatenate([np.full(len(block), block.shape[1]) for block in blocks])
    items = np.concatenate([block.ravel() for block in blocks], dtype=np.int32)
    return SetFamily(compute_offsets(sizes), items, tuple(range(1, n + 1)))


def _make_self_dual(n: int, edges: list[np.ndarray], transversals: list[np.ndarray]) -> SetFamily:
    """Return a self-dual hypergraph from the `edges` and the minimal `transversals` of one on n - 2 vertices.

    Both are lists of matrices, as in `_join_blocks`. With the new vertices x and y, the result has {x, y}, each edge
    with x added, and each transversal with y added.
    """
    return _join_blocks(
        n,
        [
            np.array([[n - 2, n - 1]]),
            *(np.insert(block, block.shape[1], n - 2, axis=1) for block in edges),
            *(np.insert(block, block.shape[1], n - 1, axis=1) for block in transversals),
        ],
    )


def _build_product(families: np.ndarray) -> np.ndarray:
    """Return one row per union of one set from each family. The shape of `families` is (families, sets, vertices)."""
    family_count, set_count, _ = families.shape
    indices = np.indices([set_count] * family_count, np.int8).reshape(family_count, -1)
    return np.hstack([family[index] for family, index in zip(families.astype(np.int32), indices, strict=True)])
