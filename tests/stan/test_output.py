import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sbccli.stan.cmdstan.session import read_draws


@given(st.integers(1, 12).flatmap(lambda rest: arrays(float, (3, 3 + rest))), st.booleans())
def test_any_number_survives_whether_or_not_rows_are_cut(tmp_path_factory, table, cut):
    header = ",".join(["lp__", "x.1", "x.2", *(f"rest.{at + 1}" for at in range(table.shape[1] - 3))])
    rows = [",".join(f"{number:.17g}" for number in row) for row in table]
    path = tmp_path_factory.getbasetemp() / "output.csv"
    path.write_text("\n".join(["# comment", header, "# adapted", *rows, "", "1,2,cut short"]))
    draws = read_draws(path, ["x"] if cut else None)
    assert draws.table.shape == (3, 3 if cut else table.shape[1])
    assert np.array_equal(draws.rows([2, 0]).shaped(["x"])["x"], table[[2, 0], 1:3], equal_nan=True)
