"""Data files as people save them."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbccli.errors import InputError, Location
from sbccli.experiment.data import Data
from sbccli.experiment.files import SourceFile
from tests.experiment.test_loading import BASE, data_of
from tests.support import PYTHON_SIMULATOR, conjugate

CLEAN = "x,y\n0.5,1200.5\n-2,3\n"


def read(load, project, text, name="d.csv"):
    (project.folder / name).write_text(text)
    experiment = load(BASE + f"data: {name}")
    experiment.scenarios[0].data.require_numbers(["x", "y"])
    return data_of(experiment)


@pytest.mark.parametrize(
    "text",
    [
        "Survey of 2024,\n,\n" + CLEAN,
        "Survey of 2024\n" + CLEAN,
        "Source,Lab\nYear,2024\n\n" + CLEAN,
        "# made by hand, x and y\n" + CLEAN,
        "Values,\n" + CLEAN,
        "sep=;\nx;y\n0,5;1200,5\n-2;3\n",
        "x\ty\n0,5\t1200,5\n\N{MINUS SIGN}2\t3\n",
        '"","x","y"\n"1",0.5,1200.5\n"2",-2,3\n',
        "x,y,\n0.5,1200.5,check this\n-2,3,\n",
    ],
)
def test_the_same_numbers(load, project, text):
    assert read(load, project, text) == {"x": [0.5, -2], "y": [1200.5, 3]}


def test_no_row_of_data_is_taken_for_a_title(load, project):
    assert read(load, project, "x,y\n1,2\n\n3,4\n\n5,6\n") == {"x": [1, 3, 5], "y": [2, 4, 6]}
    with pytest.raises(InputError, match="`NA` is not a number"):
        read(load, project, "x,y\n1,2\n\nNA,NA\n5,6\n")
    with pytest.raises(InputError, match="`x` is not a number"):
        read(load, project, "x,y\n1,2\n\nx,y\n5,6\n")
    with pytest.raises(InputError, match="`NA` is not a number"):
        read(load, project, "x,y\nNA,NA\n5,6\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n1,200;1\n3;2\n", "d.csv:2: x: `1,200` is not a number"),
        ("x;y\n0,5;1.200\n3;2\n", "d.csv:2: x: `0,5` is not a number"),
        ("x;y\n1;1.500\n3;950\n", "d.csv:2: y: `1.500` may be 1.5 or, with a point for thousands, 1500"),
        ("x\ty\n1\t1.500\n3\t950\n", "d.csv:2: y: `1.500` may be"),
        ("x;y;z\n1;1.500;0,5\n3;2.125;1\n", "d.csv:2: y: `1.500` may be"),
        ("name,x,y\na,1,2\nb,3,4\nTotal,4,6\n", "d.csv:4: this row holds totals"),
        ("name,x,y\nMean:,2,3\na,1,2\nb,3,4\n", "d.csv:2: this row holds totals"),
        ("name,x,y\na,1,2\nb,3,4\nSubtotal,4,6\nc,1,1\n", "d.csv:4: this row holds totals"),
        ("name,y,rate\na,10,0.1\nb,20,0.2\nc,35,0.4\n,65,0.25\n", "d.csv:5: this row holds totals"),
        ("name,y\na,10\nb,20\nA subtotal,30\nc,3\n", "d.csv:4: this row holds totals"),
        ("name,x,y\nAll regions,30,3\na,10,1\nb,20,2\n", "d.csv:2: this row holds totals"),
        ("name,x,y\na,1,2\nb,3,4\n,4,6\n", "d.csv:4: this row holds totals"),
        ("x,y\n1,2.5\n3,-4\n2,1\n\n6,-0.5\n", "d.csv:6: this row holds totals"),
        ("Title\n\nx,y\n1,\n3,4\n", "d.csv:4: y: the cell is empty"),
        ("x,y\nm,kg\n1,2\n", "d.csv:2: x: `m` is not a number"),
    ],
)
def test_what_is_ambiguous_is_named(load, project, text, message):
    with pytest.raises(InputError) as error:
        read(load, project, text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "y"),
    [
        ("x;y\n0.5;1.500\n3;2\n", [1.5, 2]),
        ("x\ty\n1\t1.500\n3\t2.125\n", [1.5, 2.125]),
        ("x,y\n1,1\n2,2\n3,3\n", [1, 2, 3]),
        ("x,y\n0,1\n0,1\n0,2\n0,4\n", [1, 1, 2, 4]),
        ("kind,x,y\nmean,1,1\nmode,5,3\nmean,2,9\n", [1, 3, 9]),
    ],
)
def test_ordinary_numbers_are_taken_for_neither_thousands_nor_totals(load, project, text, y):
    assert read(load, project, text)["y"] == y


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("d.tsv", CLEAN.replace(",", "\t")),
        ("d.TXT", CLEAN.replace(",", "\t")),
        ("d.data.R", "x <- \nc(0.5, -2)\ny <- c(1200.5,\n3)\n"),
        ("d.r", '# by hand\n"x" = c(a = .5, b = -2L); `y` <- c(1.2005e+3, 3.)'),
    ],
)
def test_other_formats(load, project, name, text):
    assert read(load, project, text, name) == {"x": [0.5, -2], "y": [1200.5, 3]}


def test_an_r_dump_gives_what_stan_reads(load, project):
    text = """
        x <- 3L
        y <- structure(c(1, 2, 3, 4, 5, 6), .Dim = c(2L, 3L))
        z <- structure(1:4, dim = 2:2 + 0)
    """
    with pytest.raises(InputError, match=r"d.R:4: z: expected `,` or `\)` but found `\+`"):
        read(load, project, text, "d.R")
    text = text.replace("2:2 + 0", 'c(2, 1, 2), dimnames = list(c("a", "b"), NULL, NULL)')
    more = "down <- 3:1\nnone <- integer(0)\nends <- c(-Inf, Inf)\nflags <- c(TRUE, FALSE)\ngaps <- c(1, NA)"
    assert read(load, project, text + more, "d.R") == {
        "x": 3,
        "y": [[1, 3, 5], [2, 4, 6]],
        "z": [[[1, 3]], [[2, 4]]],
        "down": [3, 2, 1],
        "none": [],
        "ends": [-np.inf, np.inf],
        "flags": [1, 0],
    }


@given(st.lists(st.sampled_from([*"x=c(),:-1#;'\n", "<-", "2.5", "NA", "structure", ".Dim", "list", "double"])))
def test_any_r_dump_is_read_or_refused(tokens):
    with suppress(InputError):
        data = Data.of_file(SourceFile(Path("/d.R"), ("x <- " + " ".join(tokens)).encode()), Location("test"))
        assert "x" in data.places


def test_columns_separated_by_spaces_are_named(load, project):
    with pytest.raises(InputError, match="separated by spaces"):
        read(load, project, "x y\n1 2\n3 4\n", "d.txt")


def test_numbers_that_jsonlite_boxed(load, project):
    assert read(load, project, '{"x": [10], "y": [1, 2]}', "d.json") == {"x": 10, "y": [1, 2]}
    assert read(load, project, '{"x": [10], "y": 1}', "d.json") == {"x": [10], "y": 1}


@pytest.mark.parametrize(
    "simulator", [BASE.replace("y: normal(mu, 1)", "y: normal(mu, std_error)"), "simulator: {python: sim.py}\n"]
)
@pytest.mark.parametrize("header", ["Std_Error", "std error"])
def test_a_column_that_was_meant_to_replace_earlier_data(project, simulator, header):
    project.write("d.csv", f"{header},N\n1,5\n2,6\n")
    project.write("sim.py", PYTHON_SIMULATOR.replace('params["sigma"], data["N"]', 'data["std_error"]'))
    text = (
        simulator.replace("model: m.stan", "")
        + f"fit: {conjugate('exact')}\ndata: [{{std_error: [3, 4], n: 2}}, d.csv]"
    )
    with pytest.raises(InputError, match=f"{header}: nothing reads this name, but the similar `std_error`"):
        project.plan(text)
