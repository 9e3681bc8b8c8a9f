"""The files in formats/ were written by R 4.5 with posterior 1.6, by ArviZ 0.23 and by arviz-base 1.4.

Each holds two chains of eight draws, and a value is 1000 * chain + 100 * draw + the digits of its index + 0.5.
"""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sbccli.errors import InputError
from sbccli.experiment.file_patterns import find_files
from sbccli.experiment.files import SourceFile
from sbccli.fitters.files.chains import read_chains
from sbccli.fitters.files.draws_file import DrawsFile, top_of
from sbccli.stats.rounding import Rounding, rounding_of

FORMATS = Path(__file__).parent / "formats"
BASE = 1000 * np.arange(1, 3)[:, None] + 100 * np.arange(1, 9) + 0.5


def chains_in(content, wanted=("mu", "th", "B")):
    content = content.encode() if isinstance(content, str) else content
    chains = read_chains(DrawsFile(SourceFile(Path("draws.csv"), content)), wanted)
    return {name: np.array([one.values_in(table) for table in chains.tables]) for name, one in chains.variables.items()}


@pytest.mark.parametrize(
    "path", sorted(set(FORMATS.iterdir()) - {FORMATS / "arviz_labels.csv"}), ids=lambda path: path.name
)
@pytest.mark.parametrize("saved", [bytes, lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n").rstrip()])
def test_tables_of_r_and_arviz(path, saved):
    found = chains_in(saved(path.read_bytes()))
    np.testing.assert_array_equal(found["mu"], BASE)
    np.testing.assert_array_equal(found["th"], BASE[..., None] + [1, 2])
    np.testing.assert_array_equal(found["B"], BASE[..., None, None] + [[11, 12], [21, 22]])


def test_labels_that_arviz_has_sorted_are_refused():
    content = (FORMATS / "arviz_labels.csv").read_bytes()
    np.testing.assert_array_equal(chains_in(content, ["mu"])["mu"], BASE)
    with pytest.raises(InputError, match="leave `include_index` on"):
        chains_in(content)


def test_statistics_of_arviz_get_stans_names():
    found = chains_in((FORMATS / "arviz_all_groups.csv").read_bytes())
    assert np.argwhere(found["divergent__"]).tolist() == [[1, 2]]
    np.testing.assert_array_equal(found["lp__"], -BASE)


@pytest.mark.parametrize("saved", [lambda text: "\n" + text, lambda text: text.replace("\n", "\r\r\n")])
def test_blank_lines_do_not_hide_cmdstans_settings(tmp_path, saved):
    text = saved("# method = sample\n# save_warmup = true\n# num_warmup = 2\nmu\n9\n9\n1\n2\n")
    assert chains_in(text)["mu"].tolist() == [[1, 2]]
    (tmp_path / "draws.csv").write_text(text)
    settings, header = top_of(tmp_path / "draws.csv")
    assert (settings["num_warmup"], header) == ("2", "mu\n")


def test_words_for_numbers():
    found = chains_in("mu,th\n1,TRUE\nNA,FALSE\n-Inf,True\n,1e-3\nNaN,Inf\n")
    np.testing.assert_array_equal(found["mu"], [[1, np.nan, -np.inf, np.nan, np.nan]])
    np.testing.assert_array_equal(found["th"], [[1, 0, 1, 0.001, np.inf]])


def test_tuples_and_complex_numbers_of_cmdstan():
    found = chains_in("z.real,z.imag,pair:1,pair:2.1,pair:2.2\n1,2,3,4,5\n6,7,8,9,10\n", ["z", "pair"])
    assert found["z"].tolist() == [[1 + 2j, 6 + 7j]]
    assert found["pair"][0, 1][0] == 8 and found["pair"][0, 1][1].tolist() == [9, 10]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "needs a row of column names"),
        ("mu,th\n1,2\n3,4\n5", "draws.csv:4: this row has 1 cells, but the header has 2, so the file may be cut off"),
        ("mu,th\n1,2\n3,4\nfive,6\n", "draws.csv:4: mu: `five` is not a number"),
        ("mu,mu\n1,2\n3,4\n", "`mu` are missing, are there twice"),
        ("B.1.1,B.2.1,B.1.2\n1,2,3\n4,5,6\n", "`B` are missing"),
        ("mu,.log_weight\n1,2\n3,4\n", "have weights"),
        ("mu,.chain,.iteration\n1,1,1\n2,1,2\n3,1,1\n", "several rows have the same chain and draw"),
        ("# method = sample\n# num_samples = 3\nmu\n1\n2\n", "cut off, with 2 of its 3 draws"),
        ("# method = sample\n# num_samples = 2\nmu\n1\n2.5", "draws.csv:5: it is cut off"),
        ("# method = pathfinder\nmu\n1\n2\n", "it is cut off"),
        (b"\x1f\x8b\x08\x00", "not UTF-8"),
    ],
)
def test_faulty_files_are_named(content, message):
    with pytest.raises(InputError, match=message):
        chains_in(content)


def test_a_long_table_cannot_show_the_order_of_named_dimensions():
    text = (FORMATS / "arviz_1_long.csv").read_text().replace("B_dim_0", "row").replace("B_dim_1", "column")
    with pytest.raises(InputError, match="in which order `B`"):
        chains_in(text)


@given(st.sampled_from(sorted(FORMATS.iterdir())), st.floats(0, 1), st.binary(max_size=3))
def test_a_damaged_file_gives_draws_or_an_error_that_names_it(path, share, junk):
    content = path.read_bytes()
    try:
        found = chains_in(content[: int(share * len(content))] + junk, ["mu"])
    except InputError as error:
        assert str(error).startswith("draws.csv")
    except ValueError as error:
        # The chains differ in length, which the fitter names.
        assert "inhomogeneous" in str(error)
    else:
        assert found.get("mu", BASE).size <= BASE.size


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("fits/{sim}/*.csv", {"fits/2/a_7.csv": 2, "fits/010/a.csv": 10}),
        ("flat/fit_{sim}*.csv", {"flat/fit_1-2.csv": 1, "flat/fit_12-1.csv": 12}),
        ("flat/*{sim}-?.csv", {"flat/fit_1-2.csv": 1, "flat/fit_12-1.csv": 12}),
        ("fits/*/a.csv", {"fits/3_old/a.csv": None, "fits/010/a.csv": None}),
    ],
)
def test_patterns(tmp_path, pattern, expected):
    for name in ("fits/2/a_7.csv", "fits/010/a.csv", "fits/3_old/a.csv", "flat/fit_1-2.csv", "flat/fit_12-1.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = find_files(f"{tmp_path}/{pattern}")
    assert [(path.removeprefix(f"{tmp_path}/"), number) for path, number in found.items()] == list(expected.items())


@given(st.integers(0, 1000), st.integers(-6, 6), st.integers(4, 15))
def test_significant_digits_are_found_at_any_scale(seed, power, digits):
    values = np.random.default_rng(seed).normal(size=400) * 10.0**power
    rounded = np.array([float(f"{value:.{digits}g}") for value in values])
    if found := rounding_of(rounded, 20):
        assert found == Rounding(digits, is_decimal=False)
        assert (np.abs(rounded - values) <= found.largest_error(values) + np.spacing(np.abs(values))).all()
    else:
        assert digits <= power + 1


def test_decimals_float32_and_whole_numbers():
    values = np.random.default_rng(1).normal(size=400)
    assert rounding_of(np.append(values.round(4), [6.0792e-14] * 50), 20) == Rounding(4, is_decimal=True)
    assert rounding_of(np.array([float(str(value)) for value in values.astype(np.float32)]), 20) == Rounding(7, False)
    assert rounding_of(values, 20) is None
    assert rounding_of(np.arange(400.0), 20) is None
