"""ARFF, as Weka's specification describes it."""

import pytest

import fibad_solver as fs

HEADER = "@relation r\n@attribute a {p,q}\n@attribute b {p,q,'?','5%','it\\'s'}\n@data\n"
FLAGS = "@RELATION r\n@ATTRIBUTE\ta {f,t} % {note}\n@attribute b{f, t}\n% @attribute c {f,t}\n@DATA % rows\n"


def read_text(tmp_path, text):
    (tmp_path / "a.arff").write_text(text)
    return fs.read_transactions(tmp_path / "a.arff")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (HEADER + "{1 q} % see {x}\n", [["a=p", "b=q"]]),
        (FLAGS + "t,f\nf,t\n", [["a"], ["b"]]),
        (HEADER + "p\tq\nq  p\nq,\tq\n", [["a=p", "b=q"], ["a=q", "b=p"], ["a=q", "b=q"]]),
        (HEADER + "p,q, {5}\n{0 q}, {0.5}\n{1 q}\n", [["a=p", "b=q"], ["a=q", "b=p"], ["a=p", "b=q"]]),
        (HEADER + "p,'?'\np,?\n", [["a=p", "b=?"], ["a=p"]]),
        (HEADER + "?,'5%' % it's so\n?,'it\\'s'\n?,?\n", [["b=5%"], ["b=it's"], []]),
        (HEADER + '{0\t?, 1 "q"}\n{}\n', [["b=q"], ["a=p", "b=p"]]),
    ],
)
def test_rows(tmp_path, text, expected):
    assert read_text(tmp_path, text).to_lists() == expected


def test_summary_reports_ignored_weights(tmp_path):
    assert "whatever its weight" in read_text(tmp_path, HEADER + "p,q,{2}\n").layout


@pytest.mark.parametrize("row", ["p,z", "p,,", "{0 p", "{2 p}", "{0}", "p,q,{x}", "p,'q"])
def test_invalid_row_is_located(tmp_path, row):
    with pytest.raises(fs.InputError, match="line 6"):
        read_text(tmp_path, f"{HEADER}p,q\n{row}\n")


def test_letters_that_are_no_boolean_pair_are_categories(tmp_path):
    rows = read_text(tmp_path, "@relation r\n@attribute a {x,y}\n@attribute b {x,y}\n@data\nx,y\ny,x\n")
    assert rows.to_lists() == [["a=x", "b=y"], ["a=y", "b=x"]]
