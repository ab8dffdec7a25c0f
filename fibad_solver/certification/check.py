"""Check a certificate against its data: `python check.py DIRECTORY DATA`. The exit code is 0 only if the claim is true.

DATA is a text or SPMF file with one set per line. A dual pair takes none: its positive sets are the rows.
A set is frequent if at least `min_count` rows contain it, or for transversals if the edges that it misses weigh more
than `delta`. The claim is that the negative sets are exactly the minimal infrequent sets that satisfy the constraints,
and, except for transversals, that the positive sets are exactly the maximal frequent sets. `check_border_sets` shows
that each listed set is one of these, and `check_proof` that none is missing. Only the standard library is needed.
"""

import hashlib
import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import accumulate, chain, product
from pathlib import Path


def require(condition: object, error_message: str) -> None:
    if not condition:
        sys.exit(f"Not certified: {error_message}.")


def run_check(check: Callable[..., None]) -> None:
    """Call `check` with the command-line arguments."""
    require(len(sys.argv) in (2, 3), "the command is `python check.py DIRECTORY DATA`")
    try:
        check(*sys.argv[1:])
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        require(False, f"a file is missing or damaged ({error!r})")


def read_claim(directory: str, *kinds: str) -> dict:
    """Return the contents of `certificate.json`, if it has version 2 and one of `kinds`."""
    saved = json.loads(Path(directory, "certificate.json").read_text(encoding="utf-8"))
    require((saved["format"], saved["version"]) == ("fibad-certificate", 2), "the format is not that of version 2")
    require(saved["kind"] in kinds, f"the kind is not {' or '.join(kinds)}")
    require(len(set(map(str, saved["items"]))) == len(saved["items"]), "two items have the same text")
    return saved


def read_labels(path: str) -> list[list[str]]:
    """Return the labels in each line of a file. A label may be a JSON string, and `{}` is the empty set."""
    text = Path(path).read_text(encoding="utf-8-sig")
    lines = [re.findall(r'"(?:[^"\\]|\\.)*"|\S+', line) for line in text.split("\n")]
    # Comments start with `# ` anywhere, or with `% ` at the start of a line.
    lines = [words[: words.index("#")] if "#" in words else words for words in lines]
    lines = [words for words in lines if words and not (words[0] == "%" and len(words) > 1)]
    # If all other lines are integers, then every line that starts with #, % or @ is a comment.
    unmarked = [words for words in lines if words[0][0] not in "#%@"]
    if unmarked and all(re.fullmatch(r"-?[0-9]+|\{\}", word) for word in chain(*unmarked)):
        lines = unmarked
    # SPMF's `@ITEM=7=tea` gives the number 7 the label tea.
    spmf_names = dict(re.findall(r"^[ \t]*@ITEM=([0-9]+)=[ \t]*(.*\S)", text, re.MULTILINE))
    lines = [[spmf_names.get(word, word) for word in words] for words in lines]
    return [[json.loads(word) if word[0] == '"' else word for word in words if words != ["{}"]] for words in lines]


def read_rows(path: str, saved: dict) -> list[frozenset]:
    """Return the data as sets of indices into `saved["items"]`, if `saved["digest"]` is one of its two digests."""
    labels = [str(item) for item in saved["items"]]
    index_by_label = {label: index for index, label in enumerate(labels)}
    lines = read_labels(path)
    hint = "DATA must have a set per line, with spaces between items. fibad_solver.write_sets converts other formats"
    for label in chain(*lines):
        require(label in index_by_label, f"the claim lacks the item {label!r}. {hint}")
    rows = [frozenset(index_by_label[label] for label in line) for line in lines]
    # One is the SHA-256 of the labels in use, the row offsets and the items' ranks. The other is a sum of row hashes.
    rank_by_item = {item: rank for rank, item in enumerate(sorted(set().union(*rows)))}
    digest = hashlib.sha256(json.dumps([labels[item] for item in rank_by_item]).encode())
    digest.update(b"".join(offset.to_bytes(8, "little") for offset in accumulate(map(len, rows), initial=0)))
    digest.update(b"".join(rank_by_item[item].to_bytes(4, "little") for row in rows for item in sorted(row)))
    keys = [int.from_bytes(hashlib.sha256(text.encode("utf-8", "replace")).digest()[:8], "little") for text in labels]
    hashes = [(1 + sum(keys[item] for item in row)) % 2**64 for row in rows]
    for _ in range(3):
        hashes = [(value ^ value >> 32) * 0xD6E8FEB86659FD93 % 2**64 for value in hashes]
    require(saved["digest"] in (digest.hexdigest(), f"{sum(hashes) % 2**64:016x}"), "the certificate is for other data")
    return rows


class Claim:
    """The validated contents of `certificate.json`, and the rows of the data. An item is an index into `labels`."""

    def __init__(self, saved: dict, data_path: str) -> None:
        self.kind, self.labels = saved["kind"], saved["items"]
        require(bool(data_path) == (self.kind != "dual"), "a dual pair takes no data, and every other claim needs it")

        # `left_out` has the negative sets that lack a required item. They serve only the proof.
        self.positive, self.listed, self.left_out = (
            [frozenset(items) for items in saved.get(key, [])] for key in ("positive", "negative", "left_out")
        )
        self.negative = self.listed + self.left_out
        self.rows = self.positive if self.kind == "dual" else read_rows(data_path, saved)

        keys = {
            "borders": ["min_count"],
            "transversals": ["delta", "edge_weights", "max_size", "required", "forbidden"],
        }
        self.parameters = {key: saved[key] for key in keys.get(self.kind, [])}
        self.min_count = self.parameters.get("min_count", self.parameters.get("delta", 0) + 1)
        self.weights = self.parameters.get("edge_weights") or [1] * len(self.rows)
        self.max_size = self.parameters.get("max_size")
        self.required, self.forbidden = (frozenset(self.parameters.get(key, [])) for key in ("required", "forbidden"))
        numbers = [self.min_count, *self.weights, 1 if self.max_size is None else self.max_size + 1]
        require(all(type(value) is int and value >= 1 for value in numbers), "a threshold, weight or size is invalid")
        require(len(self.weights) == len(self.rows), "there is not one weight per edge")


def check_lists(claim: Claim) -> None:
    """Check that the sets are distinct subsets of the universe, and satisfy the constraints of the claim."""
    sets, universe = claim.positive + claim.negative, frozenset(range(len(claim.labels)))
    require(all(items <= universe for items in [*sets, claim.required, claim.forbidden]), "an item is unknown")
    require(len(set(sets)) == len(sets), "a set is listed twice")
    require(claim.max_size is None or max(map(len, claim.negative), default=0) <= claim.max_size, "a set is too large")
    require(not any(claim.forbidden & items for items in claim.negative), "a set contains a forbidden item")
    require(all(claim.required <= items for items in claim.listed), "a set lacks a required item")
    require(not any(claim.required <= items for items in claim.left_out), "a set that should be listed is left out")


def check_border_sets(claim: Claim) -> None:
    """Check that each positive set is maximal frequent, and each negative set minimal infrequent."""
    # A tidset is an integer with a bit for each row that counts for a set. That of the empty set is -1.
    tidsets, rows_by_weight = [0] * len(claim.labels), dict.fromkeys(claim.weights, 0)
    for index, row in enumerate(claim.rows):
        rows_by_weight[claim.weights[index]] |= 1 << index
        for item in row:
            tidsets[item] |= 1 << index
    if claim.kind == "transversals":
        tidsets = [tidset ^ (2 ** len(claim.rows) - 1) for tidset in tidsets]

    def is_frequent(tidset: int) -> bool:
        return sum(weight * (tidset & rows).bit_count() for weight, rows in rows_by_weight.items()) >= claim.min_count

    def intersect_prefixes(items: frozenset | list) -> list[int]:
        return list(accumulate((tidsets[item] for item in items), int.__and__, initial=-1))

    frequent_items = {item for item, tidset in enumerate(tidsets) if is_frequent(tidset)}
    for items in claim.positive:
        tidset = intersect_prefixes(items)[-1]
        require(is_frequent(tidset), "a positive set is infrequent")
        supersets = (tidset & tidsets[item] for item in frequent_items - items)
        require(not any(map(is_frequent, supersets)), "a positive set is not maximal")
    for ordered in map(sorted, claim.negative):
        prefixes, suffixes = intersect_prefixes(ordered), intersect_prefixes(ordered[::-1])[::-1]
        require(not is_frequent(prefixes[-1]), "a negative set is frequent")
        subsets = (prefixes[index] & suffixes[index + 1] for index in range(len(ordered)))
        require(all(map(is_frequent, subsets)), "a negative set is not minimal")


def build_gap_formula(claim: Claim) -> tuple[list, int, list]:
    """Return the item of each of the first variables, the number of variables, and the clauses.

    A model satisfies the constraints, contains no negative set, and is in no positive set (delta 0: hits every edge).
    """
    singletons = [items for items in claim.negative if len(items) == 1]
    candidates = frozenset(range(len(claim.labels))).difference(claim.forbidden, *singletons)
    if claim.kind == "transversals" and claim.min_count == 1:
        edges, required = claim.rows, claim.required
    else:  # a set is in no positive set if it intersects the complement of each
        edges, required = [candidates - items for items in claim.positive], frozenset()
    degrees = Counter(chain(*edges))
    order = sorted(candidates, key=lambda item: (degrees[item], item))
    variable = {item: index for index, item in enumerate(order, 1)}
    clauses = [[variable[item] for item in sorted(edge & candidates)] for edge in edges]
    clauses += [[-variable[item] for item in sorted(items)] for items in claim.negative if len(items) != 1]
    variable_count = len(order)
    for item in sorted(required):
        # The item is true, and is the only true item of some edge. A new variable per edge selects that edge.
        selectors = dict(enumerate((edge for edge in edges if item in edge), variable_count + 1))
        clauses += [[variable[item]] if item in candidates else [], list(selectors)]
        for selector, edge in selectors.items():
            clauses += [[-selector, -variable[other]] for other in sorted(edge & candidates - {item})]
        variable_count += len(selectors)
    if claim.max_size is not None and claim.max_size < len(order):
        # A sequential counter: exceeds[i][j] is true if more than j of the first i variables are.
        width = claim.max_size + 1
        exceeds = [[variable_count + i * width + j + 1 for j in range(width)] for i in range(len(order) + 1)]
        for i, j in product(range(1, len(order) + 1), range(width)):
            clauses.append([-exceeds[i - 1][j], exceeds[i][j]])
            clauses.append([-i, -exceeds[i - 1][j - 1], exceeds[i][j]] if j else [-i, exceeds[i][j]])
        variable_count = exceeds[-1][-1]
        clauses.append([-variable_count])
    return order, variable_count, clauses


def check_proof(formula: list, variable_count: int, lines: Iterable[str]) -> None:
    """Check an LRAT proof that `formula` has no model. A line is `id literals 0 hints 0` or `id d ids 0`."""
    clauses, last_id, newest_variable = dict(enumerate(formula, 1)), len(formula), variable_count
    recent_lemmas: list = []  # those since the newest variable was introduced
    for words in (line.split() for line in lines if line.strip() and line[0] != "c"):
        require(len(words) > 2 and words[-1] == "0", "a line of the proof is truncated")
        if words[1] == "d":
            for word in words[2:-1]:
                clauses.pop(int(word), None)
            continue
        lemma_id, *numbers = map(int, words[:-1])
        lemma, hints = numbers[: numbers.index(0)], numbers[numbers.index(0) + 1 :]
        if lemma and abs(lemma[0]) == newest_variable + 1:
            newest_variable, recent_lemmas = newest_variable + 1, []
        require(
            lemma_id > last_id and max(map(abs, lemma), default=0) <= newest_variable, f"step {lemma_id} is malformed"
        )
        if hints and hints[0] > 0:
            # Assume that the lemma is false. Each hinted clause must then be unit, until one is falsified.
            false_literals = set(lemma)
            for hint in hints:
                unassigned = set(clauses[hint]) - false_literals
                if len(unassigned) != 1:
                    break
                false_literals.update(-literal for literal in unassigned)
            require(not unassigned, f"step {lemma_id} does not follow from its hints")
        else:
            # The lemma defines a new variable. It preserves satisfiability if it is a blocked clause: every
            # resolvent on its first literal is a tautology.
            require(lemma and variable_count < abs(lemma[0]) == newest_variable, f"step {lemma_id} lacks hints")
            for other in (other for other in recent_lemmas if -lemma[0] in other):
                is_tautology = any(-literal in lemma for literal in other if abs(literal) != newest_variable)
                require(is_tautology, f"step {lemma_id} is not a definition")
        if not lemma:
            return
        clauses[lemma_id], last_id = lemma, lemma_id
        if newest_variable > variable_count:
            recent_lemmas.append(lemma)
    require(False, "the proof ends before the empty clause")


def check_certificate(directory: str, data_path: str = "") -> None:
    """Run all checks, and print what they proved."""
    claim = Claim(read_claim(directory, "borders", "transversals", "dual"), data_path)
    check_lists(claim)
    check_border_sets(claim)
    order, variable_count, formula = build_gap_formula(claim)
    dimacs = [f"c variable {index} is {json.dumps(claim.labels[item])}" for index, item in enumerate(order, 1)]
    dimacs += [f"p cnf {variable_count} {len(formula)}", *(" ".join(map(str, [*clause, 0])) for clause in formula)]
    require(Path(directory, "formula.cnf").read_text().splitlines() == dimacs, "formula.cnf is not the claim's formula")
    with Path(directory, "proof.lrat").open() as proof:
        check_proof(formula, variable_count, proof)

    parameters, sizes = claim.parameters, f"{len(claim.positive)} positive and {len(claim.listed)} negative sets"
    if claim.kind == "transversals":
        parameters |= {key: [claim.labels[item] for item in parameters[key]] for key in ("required", "forbidden")}
        sizes = f"{len(claim.listed)} sets"
    scale = f"{len(claim.labels)} items and {len(claim.rows)} rows"
    print(f"Certified: {claim.kind}, {sizes} over {scale}, {json.dumps(parameters)}")


if __name__ == "__main__":
    run_check(check_certificate)
