"""Small results of each kind. The measurements in the comparisons are synthetic."""

from dataclasses import replace

import fibad_solver as fs
from tests.support import TABLE_1

BACKENDS = fs.Comparison.from_rows(
    "backends",
    [
        {"instance": instance, "backend": backend, "status": "finished" if seconds else "time-out", "seconds": seconds}
        for backend, times in {
            r"$\nope$": (2.0, 0.5),
            "<script>x</script>": (None, 9.0),
            "_never": (None, None),
        }.items()
        for instance, seconds in zip(("one", "two"), times, strict=True)
    ],
    time_limit=10,
)

METHODS = fs.Comparison.from_rows(
    "methods",
    [
        {
            **dict.fromkeys(["positive_sets", "negative_mean_size"], scale * count),
            **dict.fromkeys(["negative_sets", "positive_mean_size"], scale + count),
            "positive_distance": 1 / count,
            "negative_distance": 0.5 / count,
            "seconds": scale / count,
            "min_support": count / 10,
            "min_count": count,
            "method": method,
            "status": "finished",
        }
        for count in (8, 4, 2)
        for method, scale in (("exact", 30), ("hr", 7))
    ],
)


def build_approximation():
    """Return the borders at count 2 as an approximation of those at count 3."""
    quality = fs.Quality(uncovered=0, positive_distance=0.375, negative_distance=0.625)
    borders = fs.borders(TABLE_1, min_count=2)
    return replace(borders, method="hr", min_count=3, reference=fs.borders(TABLE_1, min_count=3), quality=quality)
