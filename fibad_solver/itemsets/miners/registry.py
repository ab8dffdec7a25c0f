"""The interface of a miner, and the miners by name."""

from abc import ABC, abstractmethod
from typing import ClassVar

from fibad_solver.core.family import SetFamily
from fibad_solver.core.transactions import Transactions
from fibad_solver.runtime.budget import Budget
from fibad_solver.runtime.specs import build_from_spec

STAGE = "maximal itemsets"
"""The name of every miner's stage in progress reports and error messages."""


class Miner(ABC):
    """An algorithm for the positive border. The fields of a dataclass miner are the parameters of its spec."""

    name: ClassVar[str]

    @abstractmethod
    def mine(self, data: Transactions, min_count: int, budget: Budget) -> SetFamily:
        """Compute the maximal frequent itemsets.

        Parameters
        ----------
        data : Transactions
            The transactions. They have at least one item, and all their items are frequent.
        min_count : int
            Minimum number of rows that contain a frequent itemset.
        budget : Budget
            The limits, the threads and the counters.

        Returns
        -------
        SetFamily
            The itemsets over ``data.labels``, in any order, with or without supports.
        """


MinerLike = str | Miner

# The first is the default.
MINERS = {
    "depth-first": "fibad_solver.itemsets.miners.depth_first:DepthFirst",
    "dualize-advance": "fibad_solver.itemsets.miners.dualizing:DualizeAdvance",
    "ibe": "fibad_solver.itemsets.miners.dualizing:Ibe",
    "abs": "fibad_solver.itemsets.miners.dualizing:Abs",
    "apriori": "fibad_solver.itemsets.miners.levelwise:Apriori",
    "filtration": "fibad_solver.itemsets.miners.levelwise:Filtration",
}


def make_miner(miner: MinerLike | None) -> Miner:
    """Build the miner that a spec names, or the default one for None. An instance is returned unchanged."""
    return build_from_spec(next(iter(MINERS)) if miner is None else miner, MINERS, Miner)
