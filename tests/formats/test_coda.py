import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_equal

from midge.errors import DataError
from midge.formats import element_names, read_coda, split_element_name, write_coda


def test_element_names_are_column_major():
    assert element_names("B", (2, 2)) == ["B[1,1]", "B[2,1]", "B[1,2]", "B[2,2]"]
    assert element_names("s", ()) == element_names("s", (1,)) == ["s"]
    assert split_element_name("B[2, 10]") == ("B", (2, 10))
    assert split_element_name("b[age]") == ("b[age]", ())


@pytest.fixture
def nodes():
    rng = np.random.default_rng(1)
    nodes = {"s": rng.normal(size=(11, 5)), "B": rng.normal(size=(11, 5, 2, 3))}
    nodes["B"][..., 0, 1] = np.nan
    nodes["s"][0, :2] = np.nan, -np.inf
    return nodes


def test_draws_come_back_exactly(tmp_path, nodes):
    index = write_coda(tmp_path / "run", nodes, first_iteration=101, thin=3)
    coda = read_coda(index)
    assert_equal(coda.nodes, nodes)
    assert (coda.first_iteration, coda.thin, coda.notes) == (101, 3, [])
    assert "B[1,2]" not in index.read_text()


def test_chains_of_an_earlier_run_do_not_linger(tmp_path, nodes):
    write_coda(tmp_path / "run", nodes)
    index = write_coda(tmp_path / "run", {name: draws[:2] for name, draws in nodes.items()})
    assert read_coda(index).nodes["s"].shape == (2, 5)


@pytest.mark.parametrize(
    ("index", "chain"),
    [("CODAindex.txt", "CODAchain1.txt"), ("codaIndex.txt", "coda1.txt"), ("a.ind", "a.out")],
)
def test_file_names_and_unequal_thinning(tmp_path, index, chain):
    (tmp_path / index).write_text("a\t1\t3\r\nb[2]\t4\t5\r\n")
    (tmp_path / chain).write_text("1\t.1\n2\t.2\n3\t.3\n1\t1.0E+1\n3\t30\n")
    coda = read_coda(tmp_path / index)
    assert_equal(coda.nodes, {"a": [[0.1, 0.3]], "b": [[[np.nan, 10], [np.nan, 30]]]})
    assert (coda.thin, len(coda.notes)) == (2, 1)


@pytest.mark.parametrize(
    ("index", "chain", "cause"),
    [
        ("a 1 2", None, "no chain file, such as CODAchain1.txt"),
        ("a 1 3", "1 1\n2 2", "has 2 lines, but.*describes 3"),
        ("a 1 2", "1 1\n2 2,5", "line 2: expected an iteration and a value"),
        ("a 1 2", "1 1\n1 2", "do not increase"),
        ("a 1 2\nb 1 2", "1 1\n2 2", "same lines"),
        ("1 0.5", "1 1", "line 1: a line of a CODA index"),
        ("a[99999,99999] 1 1", "1 1", "limit"),
    ],
)
def test_refusals_name_the_cause(tmp_path, index, chain, cause):
    (tmp_path / "CODAindex.txt").write_text(index)
    if chain:
        (tmp_path / "CODAchain1.txt").write_text(chain)
    with pytest.raises(DataError, match=cause):
        read_coda(tmp_path / "CODAindex.txt")


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r_reads_what_is_written(tmp_path, nodes):
    write_coda(tmp_path / "CODA", nodes, first_iteration=11, thin=2)
    code = """
        if (!require(coda)) quit(status = 77)
        x <- read.openbugs(quiet = TRUE); cat(nchain(x), start(x), thin(x), x[[10]][4, "B[2,3]"])
    """
    done = subprocess.run(["Rscript", "-e", code], cwd=tmp_path, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("R's coda package is not installed")
    expected = [11, 11, 2, nodes["B"][9, 3, 1, 2]]
    assert list(map(float, done.stdout.split())) == pytest.approx(expected, rel=1e-6)
