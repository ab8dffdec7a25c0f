"""Certificates of a minimum cost."""

import itertools
import json
import random
from fractions import Fraction

import numpy as np
import pytest

import fibad_solver as fs
from fibad_solver.certification import check_minimum
from fibad_solver.certification.checker.claim import CounterexampleError
from fibad_solver.certification.checker.minimum import Step
from fibad_solver.certification.provers import branching
from fibad_solver.dualization.min_cost import optimize, simplex
from tests import oracles
from tests.certification.support import edit_claim, is_accepted_by_script, try_verify
from tests.support import DATA, needs_data, read_answer_key, run_fibad, write_lines

CYCLES = [[start + index, start + (index + 1) % 5] for start in (0, 5, 10) for index in range(5)]
"""Three odd cycles, whose LP bound is 7.5 and whose minimum is 9."""
COVER = [0, 2, 4, 5, 7, 9, 10, 12, 14]


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "edges", CYCLES)
    write_lines(tmp_path / "cover", [COVER])
    write_lines(tmp_path / "weights", [[0, 2.5]])


def generate_cases(seed, case_count):
    """Yield edges, the keywords of a claim, and the exact cost of each transversal in scope, cheapest first."""
    rng = random.Random(seed)
    for _ in range(case_count):
        edges = [frozenset(rng.sample(range(9), rng.choice([2, 2, 3]))) for _ in range(rng.randint(2, 24))]
        items = sorted(oracles.get_universe(edges))
        values = rng.choice([[1], [4, 6], [0, 1, 2], range(1, 50), [0.1, 0.25, 3], [1, 10**9], [1e-6, 1e8]])
        weights, (required, forbidden) = {item: rng.choice(values) for item in items}, rng.sample(items, 2)
        scope = {"required": [required] * (rng.random() < 0.3), "forbidden": [forbidden] * (rng.random() < 0.3)}
        costs = {
            members: sum(Fraction(str(weights[item])) for item in members)
            for members in oracles.list_subsets(items)
            if all(edge & members for edge in edges)
            and members >= set(scope["required"])
            and members.isdisjoint(scope["forbidden"])
        }
        yield edges, {"weights": weights, **scope}, dict(sorted(costs.items(), key=lambda entry: entry[1]))


def select_claims(costs):
    """Return a cheapest set, a set of the next higher cost if there is one, and a most expensive set."""
    sets = list(costs)
    return [sets[0], *[members for members in sets if costs[members] > costs[sets[0]]][:1], sets[-1]]


@pytest.mark.parametrize("variant", ["default", "no tableau", "optimizer first"])
def test_only_a_cheapest_set_is_certified(variant, monkeypatch):
    if variant == "no tableau":
        monkeypatch.setattr(simplex, "MAX_TABLEAU_CELLS", 0)
    if variant == "optimizer first":
        monkeypatch.setattr(branching, "TUNING", branching.BranchingTuning(steps_before_optimizing=1))
    for edges, keywords, costs in generate_cases(len(variant), 30):
        for members in select_claims(costs):
            certificate = fs.certify_minimum(edges, members, **keywords)
            if costs[members] == min(costs.values()):
                assert certificate and certificate.lower_bound == float(costs[members])
            else:
                assert costs[certificate.witness] < costs[members]


@pytest.mark.parametrize(
    ("edges", "members", "keywords", "reason"),
    [
        ([], [], {}, "The set of 0 items at cost 0 is a cheapest transversal of the 0 edges"),
        ([[1, 2], [2, 3]], [1, 3], {"forbidden": [2]}, "among those with none of {2}, where each item costs 1."),
        ([[1, 2], [2, 3]], [2], {"weights": {1: 7}}, "where the items cost 1 to 7, 9 in all."),
        ([[1, 2], [2, 3]], [1], {}, "{1} misses edge 2."),
        ([[1], []], [1], {}, "{1} misses edge 2."),
        ([[1, 2], [2, 3]], [2], {"required": [1]}, "{2} lacks the required item 1."),
        ([[1, 2], [2, 3]], [2], {"forbidden": [2]}, "{2} contains the forbidden item 2."),
    ],
)
def test_reason_states_the_claim_or_the_error(edges, members, keywords, reason):
    assert reason in fs.certify_minimum(edges, members, **keywords).reason


@pytest.mark.parametrize(
    ("build_members", "message"),
    [
        (lambda: [99], "item 99"),
        (lambda: "12", "must be a collection"),
        (lambda: fs.transversals(CYCLES), "another kind: transversals"),
        (lambda: fs.SetFamily.from_sets([[0], [1]]), "one set, got 2"),
        (
            lambda: fs.minimum_transversal(CYCLES, weights={0: 0, 1: 0, 2: 0, 3: 0}, required=[0, 1, 2, 3]),
            "its weights",
        ),
    ],
)
def test_other_input_is_not_refuted(build_members, message):
    with pytest.raises(fs.InputError, match=message):
        fs.certify_minimum(CYCLES, build_members())


@pytest.mark.parametrize(("weight", "is_rounded"), [(0.3, False), (Fraction(9, 29), False), (0.1 + 0.2, True)])
def test_reason_states_that_weights_were_rounded(weight, is_rounded):
    edges, weights = [[1, 2, 3]], {1: weight, 2: 0.3}
    certificates = [fs.certify_minimum(edges, [item], weights=weights, save_to="proof") for item in (1, 2, 3)]
    certificates.append(fs.verify("proof", edges, weights=weights))
    assert [bool(certificate) for certificate in certificates[1:]] == [True, False, True]
    assert all(("after rounding the weights" in certificate.reason) == is_rounded for certificate in certificates)


@pytest.mark.parametrize("items", [[0, 0], [0, 0, 99]])
def test_malformed_witness_does_not_refute_a_true_claim(items, monkeypatch):
    def report_witness(prover, subproblem):
        raise CounterexampleError(np.array(items))

    monkeypatch.setattr(branching.BranchingProver, "get_step", report_witness)
    with pytest.raises(fs.SolverError, match="wrong result"):
        fs.certify_minimum([[0, 1]], [0, 1], required=[0, 1])


@pytest.mark.parametrize("options", [{"forbidden": [2]}, {"required": [1]}, {"delta": 2}])
def test_a_result_with_other_constraints_is_not_refuted(options):
    edges = [{1, 2}, {2, 3}, {3, 4}, {4, 5}]
    result = fs.minimum_transversal(edges, **options)
    with pytest.raises(fs.InputError, match="other required or forbidden"):
        fs.certify_minimum(edges, result)
    assert fs.certify_minimum(edges, result.members).status == "refuted"


def test_limit_gives_unknown_with_the_proved_bound(monkeypatch):
    get_step = branching.BranchingProver.get_step

    def stop_below_root(prover, subproblem):
        if subproblem.depth:
            raise fs.TimeLimitError("The time limit passed.")
        return get_step(prover, subproblem)

    monkeypatch.setattr(branching.BranchingProver, "get_step", stop_below_root)
    certificate = fs.certify_minimum(CYCLES, COVER, save_to="proof")
    assert (certificate.status, certificate.lower_bound) == ("unknown", 8)
    assert certificate.reason.endswith("The set costs 9, and the proved lower bound is 8.")


def build_triangles(count):
    """Return disjoint triangles, each of which doubles the size of a single tree, and a minimum cover of them."""
    edges = [[3 * block + corner, 3 * block + (corner + 1) % 3] for block in range(count) for corner in range(3)]
    return edges, [item for item in range(3 * count) if item % 3]


def test_proof_grows_linearly_with_the_components(tmp_path):
    edges, cover = build_triangles(100)
    write_lines(tmp_path / "edges", edges)
    assert fs.certify_minimum(edges, cover, save_to="proof").lower_bound == 200
    assert len((tmp_path / "proof" / "proof.jsonl").read_text().splitlines()) < 600
    assert fs.verify("proof", edges) and is_accepted_by_script("proof", "edges", check_minimum)
    edit_claim(tmp_path / "proof", members=[0, *cover])
    assert not try_verify("proof", edges) and not is_accepted_by_script("proof", "edges", check_minimum)


def test_split_into_components_gives_exact_verdicts(monkeypatch):
    monkeypatch.setattr(branching, "TUNING", branching.BranchingTuning(steps_before_optimizing=1))
    monkeypatch.setattr(branching.BranchingProver, "_find_cheaper_set", lambda prover: None)
    for edges, keywords, costs in generate_cases(5, 12):
        # A second component, whose items 20 and 21 are a cheapest cover.
        edges, optimum = [*edges, {20, 21}, {21, 22}, {20, 22}], min(costs.values())
        keywords["weights"] |= {20: 1, 21: 1, 22: 2}
        for members, extra in itertools.product(select_claims(costs), ({20, 21}, {20, 22})):
            certificate = fs.certify_minimum(edges, members | extra, **keywords)
            assert bool(certificate) == (costs[members] == optimum and extra == {20, 21})


@pytest.mark.parametrize("components", [[0, 1, 1], [0, 1], [], [0, 0.5, 0.5], [0, -1, -1], 0, {"0": 0}])
def test_invalid_components_are_rejected(tmp_path, components):
    """If the edge {0, 1} could be split, then no component alone would show that {1} is cheaper than {0, 2}."""
    edges = [[0, 1], [1, 2]]
    write_lines(tmp_path / "edges", edges)
    fs.certify_minimum(edges, [1], weights={1: 1.5}, save_to="proof")
    edit_claim(tmp_path / "proof", members=[0, 2], scale=1)
    multipliers_by_tree = [[[0, 0], [1, 2]], [[0, 9]]]
    steps = [{"branch": None, "multipliers": [], "components": components}]
    steps += [{"branch": None, "multipliers": multipliers} for multipliers in multipliers_by_tree]
    (tmp_path / "proof" / "proof.jsonl").write_text("".join(json.dumps(step) + "\n" for step in steps))
    assert not try_verify("proof", edges) and not is_accepted_by_script("proof", "edges", check_minimum)


def test_hard_instance_stops_at_the_time_limit():
    edges = fs.generate("random:n=300,m=1500,size=4,seed=1")
    best = fs.minimum_transversal(edges, time_limit=0.3)
    certificate = fs.certify_minimum(edges, best, time_limit=0.1)
    assert certificate.status == "refuted" or (certificate.status == "unknown" and certificate.lower_bound < best.cost)


def report_false_set(step):
    raise CounterexampleError(np.arange(1))


FAULTS = {
    "simplex": (branching.BranchingProver, "_solve_lp", lambda solution: [solution[0], 3 * solution[1] + 1]),
    "reduction": (optimize, "reduce_covering", lambda reduction: None),
    "negative multipliers": (branching.BranchingProver, "get_step", lambda step: Step(-step[0] - 1, step[1])),
    "overflow": (branching.BranchingProver, "get_step", lambda step: Step(step[0] + 2**62, step[1])),
    "false witness": (branching.BranchingProver, "get_step", report_false_set),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_injected_fault_gives_no_wrong_verdict(fault, monkeypatch):
    owner, name, corrupt = FAULTS[fault]
    original, calls = getattr(owner, name), []
    monkeypatch.setattr(owner, name, lambda *arguments: corrupt(calls.append(1) or original(*arguments)))
    monkeypatch.setattr(branching, "TUNING", branching.BranchingTuning(steps_before_optimizing=2))
    for edges, keywords, costs in generate_cases(3, 15):
        for members in select_claims(costs):
            try:
                certificate = fs.certify_minimum(edges, members, **keywords)
            except fs.SolverError:
                continue
            assert bool(certificate) == (costs[members] == min(costs.values()))
    assert calls


def mutate_proof(steps, rng):
    steps, index = json.loads(json.dumps(steps)), rng.randrange(len(steps))
    pair = rng.choice(steps[index]["multipliers"] or [[0, 0]])
    match rng.randrange(5):
        case 0:
            del steps[index]
        case 1:
            steps[index]["branch"] = rng.choice([None, *range(15)])
        case 2:
            pair[1] = rng.choice([0, 2 * pair[1], -pair[1], 2**40])
        case 3:
            steps[index]["multipliers"] = []
        case 4:
            steps.insert(rng.randrange(len(steps)), steps.pop(index))
    return steps


def test_both_checkers_agree_on_mutated_proofs_and_reject_false_claims(tmp_path):
    fs.certify_minimum(CYCLES, COVER).save(proof := tmp_path / "proof")
    steps, rng, rejected_count = (
        list(map(json.loads, (proof / "proof.jsonl").read_text().splitlines())),
        random.Random(0),
        0,
    )
    for mutated in [steps, steps[:-1], [], *(mutate_proof(steps, rng) for _ in range(100))]:
        (proof / "proof.jsonl").write_text("".join(json.dumps(step) + "\n" for step in mutated))
        edit_claim(proof, members=[*COVER, 1])
        assert not try_verify(proof, CYCLES) and not is_accepted_by_script(proof, "edges", check_minimum)
        edit_claim(proof, members=COVER)
        is_accepted = bool(try_verify(proof, CYCLES))
        assert is_accepted == is_accepted_by_script(proof, "edges", check_minimum)
        assert is_accepted or mutated != steps
        rejected_count += not is_accepted
    assert rejected_count > 30


@pytest.mark.parametrize(
    "changes",
    [
        {"members": COVER[1:]},
        {"members": [-15, *COVER[1:]]},
        {"costs": [5] + [1] * 14},
        {"costs": [-1] * 15},
        {"costs": [1]},
        {"scale": 0},
        {"scale": -1},
        {"scale": 2**64},
        {"cost_denominator": 0},
        {"forbidden": [0]},
        {"required": [1]},
    ],
)
def test_edited_claim_is_rejected(tmp_path, changes):
    fs.certify_minimum(CYCLES, COVER, save_to="proof")
    edit_claim(tmp_path / "proof", **changes)
    assert not try_verify("proof", CYCLES) and not is_accepted_by_script("proof", "edges", check_minimum)


def test_saved_certificates_pass_both_checkers():
    for edges, keywords, costs in generate_cases(2, 20):
        certificate = fs.certify_minimum(edges, next(iter(costs)), **keywords, save_to="proof")
        fs.write_sets(edges, "data")
        assert fs.verify("proof", edges, weights=keywords["weights"]).reason == certificate.reason
        assert is_accepted_by_script("proof", "data", check_minimum)
        with pytest.raises(fs.InputError, match="other item weights"):
            fs.verify("proof", edges, weights=dict.fromkeys(keywords["weights"], 77))


def test_certificates_of_each_kind_replace_each_other(tmp_path):
    for certificate, names in 2 * [
        (fs.certify_minimum(CYCLES, COVER), {"proof.jsonl"}),
        (fs.certify(data=CYCLES, min_count=2), {"formula.cnf", "proof.lrat"}),
        (fs.certify(fs.frequent_itemsets(CYCLES, min_count=2), CYCLES), set()),
    ]:
        certificate.save("proof")
        assert {path.name for path in (tmp_path / "proof").iterdir()} == {"certificate.json", "check.py", *names}


@pytest.mark.parametrize(
    ("command", "exit_code", "message"),
    [
        ("minimum edges", 0, "9 items at cost 9, optimal."),
        ("minimum edges --certify --weights weights --require 3 --forbid 7", 0, "Certified: The set of 9 items"),
        ("minimum edges --certify --delta 1", 2, "without --delta"),
        ("certify edges --minimum cover --weights weights", 1, "less than the claimed 10.5"),
        ("certify edges --minimum cover --min-count 2", 2, "--min-count requires --itemsets or a border"),
        ("certify edges --minimum cover --itemsets cover", 2, "cannot be combined"),
        ("certify edges --transversals cover --weights weights", 2, "--weights requires --minimum"),
        ("certify --minimum cover", 2, "requires a file of edges"),
    ],
)
def test_commands(command, exit_code, message):
    result = run_fibad(*command.split())
    assert (result.exit_code, message in result.stderr.splitlines()[-1]) == (exit_code, True), result.stderr


@pytest.mark.parametrize("path", ["minimum.json", "minimum.txt"])
def test_written_minimum_is_certified_and_verified(path):
    run_fibad("minimum", "edges", "--weights", "weights", "-o", path)
    assert run_fibad("certify", "edges", "--minimum", path, "--weights", "weights", "-o", "proof").exit_code == 0
    assert run_fibad("verify", "proof", "edges", "--weights", "weights").exit_code == 0
    assert run_fibad("verify", "proof", "cover").exit_code == 2


@needs_data
def test_published_optima_are_certified():
    for row in (row for row in read_answer_key("optimum.tsv") if row["hypergraph"] != "bremen250.dat"):
        edges = fs.read_sets(DATA / "optimum" / row["hypergraph"])
        weights = fs.read_item_weights(DATA / "optimum" / row["weights"], edges) if row["weights"] else None
        certificate = fs.certify_minimum(edges, fs.minimum_transversal(edges, weights), weights=weights)
        assert (certificate.status, certificate.lower_bound) == ("certified", int(row["optimum"]))


def test_limit_before_the_first_step_gives_unknown():
    certificate = fs.certify_minimum([set(range(3000))], {2}, memory_limit="2KB")
    assert (certificate.status, certificate.lower_bound) == ("unknown", 0)
