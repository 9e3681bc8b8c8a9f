"""CSV files as people save them."""

import pytest

from sbccli.errors import InputError
from tests.experiment.test_loading import BASE, data_of

CLEAN = "x,y\n0.5,1200.5\n-2,3\n"


def read(load, project, text):
    (project.folder / "d.csv").write_text(text)
    experiment = load(BASE + "data: d.csv")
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
        ("Title\n\nx,y\n1,\n3,4\n", "d.csv:4: y: the cell is empty"),
        ("x,y\nm,kg\n1,2\n", "d.csv:2: x: `m` is not a number"),
    ],
)
def test_what_is_ambiguous_is_named(load, project, text, message):
    with pytest.raises(InputError) as error:
        read(load, project, text)
    assert message in str(error.value)
