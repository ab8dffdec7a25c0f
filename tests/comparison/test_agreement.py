from collections import Counter

from hypothesis import given

import fibad_solver as fs
from fibad_solver.comparison.campaign import cross_check
from tests import oracles
from tests.support import set_families


@given(set_families(3, 6), set_families(3, 2), set_families(3, 2))
def test_disagreement_is_first_set_with_unequal_multiplicity(common, left, right):
    results = {"one": common + left, "other": right + common[::-1], "duplicate": left + common}
    families = {
        name: fs.SetFamily.from_sets(sets).reindex_labels((0, 1, 2)).canonical() for name, sets in results.items()
    }
    rows = [{"instance": "here", "backend": name, "digest": family.digest} for name, family in families.items()]
    checked = cross_check(fs.Comparison("backends", rows), {family.digest: family for family in families.values()})
    differing = (Counter(left) - Counter(right)) | (Counter(right) - Counter(left))
    disagreement = next(iter(checked.disagreements), None)
    assert (disagreement is None) == (not differing)
    if disagreement:
        assert sorted(disagreement.members) == oracles.sort_canonically(differing)[0]
        assert disagreement.copies == {name: sets.count(disagreement.members) for name, sets in results.items()}
