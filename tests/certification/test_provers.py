import itertools
import random
import shutil
import subprocess

import numpy as np
import pytest
from pysat.solvers import Solver

import fibad_solver as fs
from fibad_solver.certification.proof_text import convert_drat_to_lrat
from fibad_solver.certification.provers import diagram, portfolio, search
from fibad_solver.certification.provers.sat import prove_by_sat
from fibad_solver.sat.solvers.sat import SatTuning
from tests.certification.support import PROVERS, build_formula, is_refuted_by, select_in_scope
from tests.support import DATA, needs_data

RANDOM = "random:n=14,m=16,size=3,max_size=5,seed=1"
SCOPES = [{}, {"max_size": 4}, {"required": [1, 2]}, {"forbidden": [3], "required": [4], "max_size": 5}]


def build_pigeonhole_formula(holes):
    pigeon_clauses = [[pigeon * holes + hole + 1 for hole in range(holes)] for pigeon in range(holes + 1)]
    clauses = pigeon_clauses + [
        [-left[hole], -right[hole]]
        for left, right in itertools.combinations(pigeon_clauses, 2)
        for hole in range(holes)
    ]
    return clauses, holes * (holes + 1)


@pytest.fixture
def tiny_chunks(monkeypatch):
    """Make small inputs span several chunks and reallocations."""
    monkeypatch.setattr(search, "TUNING", search.SearchTuning(lemmas_per_chunk=3, initial_depth=2))
    monkeypatch.setattr(diagram, "NUMBERS_PER_CHUNK", 120)


@pytest.mark.parametrize("sign", [1, -1])
def test_search_certifies_and_finds_missing_sets_with_either_sign(sign, tiny_chunks):
    """The search takes the smaller family as its edges, so exchanging the families exchanges the sign."""
    rng = random.Random(sign + 1)
    for _ in range(24):
        edges = [rng.sample(range(12), rng.randint(1 + rng.randrange(2), 5)) for _ in range(10)]
        edges = edges if sign > 0 else fs.transversals(edges).to_lists()
        all_transversals = fs.transversals(edges)
        scope = rng.choice([{}, {}, {"max_size": 4}, {"required": edges[0][:1]}, {"forbidden": edges[-1][:1]}])
        listed = select_in_scope(all_transversals, **scope)
        settings = {"prover": "search", **scope}
        assert fs.certify_transversals(edges, listed, **settings)
        if listed:
            missing = listed.pop(rng.randrange(len(listed)))
            assert fs.certify_transversals(edges, listed, **settings).witness == missing


@pytest.mark.parametrize("prover", PROVERS)
@pytest.mark.parametrize("spec", [RANDOM, "threshold:n=66", "self-dual-fano:n=16", "random:n=130,m=2,size=65,seed=2"])
def test_provers_across_word_and_chunk_boundaries(prover, spec, tiny_chunks):
    edges = fs.generate(spec)
    listed = fs.transversals(edges)
    assert fs.certify_transversals(edges, listed, prover=prover)
    assert fs.certify_transversals(edges, listed[1:], prover=prover).witness == listed[0]


@pytest.mark.parametrize("byte_count", [0, 10**15], ids=["no progress", "out of memory"])
def test_portfolio_falls_back_if_search_fails(byte_count, monkeypatch):
    def make_no_progress(formula, budget):
        while True:
            budget.check_memory(byte_count, "the search")
            yield None

    monkeypatch.setitem(portfolio.PROVERS, "search", make_no_progress)
    edges = fs.generate("matching:n=8")
    assert fs.certify_transversals(edges, fs.transversals(edges))


def test_progressing_search_starts_no_other_prover(monkeypatch):
    def fail_on_start(formula, budget):
        yield pytest.fail("started")

    for name in ("diagram", "sat"):
        monkeypatch.setitem(portfolio.PROVERS, name, fail_on_start)
    edges = fs.generate("random:n=30,m=100,p=0.5,seed=1")
    assert fs.certify_transversals(edges, fs.transversals(edges))


def test_scoped_claim_is_proved_without_enumerating_all_transversals():
    edges = [*fs.generate("matching:n=100").to_lists(), [0, 101]]
    edges = [[*edge, 0] for edge in edges]
    assert fs.certify_transversals(edges, [[0]], max_size=3)
    assert fs.certify_transversals(edges, [[0]], max_size=2, delta=1)
    assert fs.certify_transversals(edges, [[0]], required=[0])
    assert fs.certify_transversals(edges, [], required=[1, 2])
    assert fs.certify_transversals(edges, [[*range(1, 102, 2)]], forbidden=range(0, 101, 2))
    assert fs.certify_transversals(edges, [], forbidden=[0], max_size=5).reason == (
        "Among the minimal transversals of the 51 edges, there is none with size at most 5 and none of {0}."
    )


def test_sat_prover_across_time_slices(monkeypatch):
    monkeypatch.setattr("fibad_solver.sat.solvers.sat.TUNING", SatTuning(proof_slice_visits=1_000_000))
    clauses, variables = build_pigeonhole_formula(7)
    chunks = [
        steps.copy() for steps in prove_by_sat(build_formula(clauses, variables), fs.Budget()) if steps is not None
    ]
    assert is_refuted_by(build_formula(clauses, variables), chunks)
    assert not is_refuted_by(build_formula([[*clauses[0], 9], *clauses[1:]], variables), chunks)


def test_solver_proofs_of_formulas_with_unit_clauses_are_accepted():
    """Unit clauses make CaDiCaL derive lemmas while it loads the formula, which shifts its clause ids."""
    rng = random.Random(1)
    for _ in range(60):
        sizes = rng.choices([1, 2, 3, 4], [1, 4, 40, 10], k=130)
        clauses = [[variable * rng.choice([1, -1]) for variable in rng.sample(range(1, 15), size)] for size in sizes]
        formula = build_formula(clauses, 14)
        assert is_refuted_by(formula, prove_by_sat(formula, fs.Budget()))
        with Solver(name="cadical195", bootstrap_with=clauses, with_proof=True) as solver:
            solver.solve()
            assert is_refuted_by(
                formula, convert_drat_to_lrat(map(str.encode, solver.get_proof()), formula, fs.Budget())
            )


def test_no_drat_proof_refutes_satisfiable_formula():
    rng, formula = random.Random(3), build_formula([[1, 2], [1, -2], [-1, 2, 3], [-3, -2]], 3)
    for _ in range(500):
        lines = [
            [
                *rng.choices(["", "", "d"]),
                *rng.choices([1, -1, 2, -2, 3, -3, 3, 4], k=rng.randrange(4)),
                0,
            ]
            for _ in range(4)
        ]
        drat = "\n".join(" ".join(map(str, line)) for line in lines).encode()
        assert not is_refuted_by(formula, convert_drat_to_lrat(drat.splitlines(), formula, fs.Budget()))


@pytest.mark.parametrize("prover", [search.prove_by_search, diagram.prove_by_diagram, prove_by_sat])
def test_each_prover_stops_at_the_limits(prover):
    with pytest.raises(fs.TimeLimitError):
        list(prover(build_formula(*build_pigeonhole_formula(14)), fs.Budget(time_limit=1e-9)))
    with pytest.raises(fs.MemoryLimitError):
        list(prover(build_formula(*build_pigeonhole_formula(14)), fs.Budget(memory_limit="20kB")))


def test_unsupported_or_unknown_prover_raises():
    with pytest.raises(fs.UnsupportedError, match="search or sat"):
        fs.certify_transversals([[1, 2], [3, 4]], [], max_size=1, prover="diagram")
    with pytest.raises(fs.InputError, match="must be one of search, diagram, sat"):
        fs.certify_transversals([[1]], [[1]], prover="kissat")


@pytest.mark.parametrize("checker", ["cake_lpr", "lrat-trim"])
@pytest.mark.parametrize("prover", PROVERS)
def test_external_checkers_accept_proofs(tmp_path, checker, prover, tiny_chunks):
    if not shutil.which(checker):
        pytest.skip(f"{checker} is not on PATH")
    edges, files = fs.generate(RANDOM), [tmp_path / "formula.cnf", tmp_path / "proof.lrat"]
    all_transversals = fs.transversals(edges)
    for scope in SCOPES if prover != "diagram" else SCOPES[::2]:
        settings = {"prover": prover, "save_to": tmp_path, **scope}
        assert fs.certify_transversals(edges, select_in_scope(all_transversals, **scope), **settings)
        if (checker, prover) == ("lrat-trim", "diagram"):
            _move_definitions_into_the_formula(*files)
        assert "s VERIFIED" in subprocess.run([checker, *files], capture_output=True, text=True).stdout
    files[1].write_text("".join(files[1].read_text().splitlines(keepends=True)[-1:]))
    assert "s VERIFIED" not in subprocess.run([checker, *files], capture_output=True, text=True).stdout


def _move_definitions_into_the_formula(formula_file, proof_file):
    """lrat-trim cannot check the definition of a new variable, so definitions become input clauses."""
    clauses = [line for line in formula_file.read_text().splitlines() if line[0] not in "cp"]
    steps = [line.split() for line in proof_file.read_text().splitlines() if " d " not in line]
    steps = [(words[0], words[1 : words.index("0") + 1], words[words.index("0") + 1 : -1]) for words in steps]
    definitions = [step for step in steps if not step[2] or step[2][0][0] == "-"]
    lemmas = [step for step in steps if step[2] and step[2][0][0] != "-"]
    new_id = {step[0]: str(index) for index, step in enumerate(definitions + lemmas, len(clauses) + 1)}
    clauses += [" ".join(step[1]) for step in definitions]
    variables = np.abs(np.array(" ".join(clauses).split(), int)).max()
    formula_file.write_text("\n".join([f"p cnf {variables} {len(clauses)}", *clauses, ""]))
    lines = (
        [new_id[name], *lemma, *(new_id.get(hint, hint) for hint in hints), "0\n"] for name, lemma, hints in lemmas
    )
    proof_file.write_text("".join(map(" ".join, lines)))


@pytest.mark.skipif(not shutil.which("cadical"), reason="cadical is not on PATH")
def test_external_solver_proof_verifies(tmp_path):
    edges = fs.generate(RANDOM)
    fs.certify_transversals(edges, fs.transversals(edges), save_to=tmp_path)
    (tmp_path / "proof.lrat").unlink()
    subprocess.run(
        ["cadical", "-q", "--lrat", "--no-binary", "--plain", "formula.cnf", "proof.lrat"],
        cwd=tmp_path,
        capture_output=True,
    )
    assert fs.verify(tmp_path, edges)


@needs_data
def test_portfolio_certifies_fault_tree_cut_sets():
    edges = fs.read_sets(DATA / "cut-sets" / "das9206.dat")
    assert fs.certify_transversals(edges, fs.transversals(edges)).reason.startswith("The sets, 742 in all")
