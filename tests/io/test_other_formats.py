"""Workbooks, Parquet, and the files of SAS, Stata, SPSS and R."""

import datetime
import decimal
import gzip
import io
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet
import pyreadstat
import pytest

import longmix as lx

pytestmark = pytest.mark.filterwarnings(
    "error::longmix.LongmixWarning", "ignore:.id. has both .007. and .7."
)

FILES = Path(__file__).parent / "files"
KINDS = FILES / "kinds.rds"
ROWS = [["id", "week", "y"], ["007", 0, 1.234], [7, 2, None], [8, 0, 2.5], [9, 0, 3]]
TABLE = pd.DataFrame(
    {"id": ["007", "7", "8", "9"], "week": [0, 2, 0, 0], "y": [1.234, np.nan, 2.5, 3]}
)
WRITERS = {
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
    "parquet": lambda table, path: table.to_parquet(path),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
}


def workbook(merge=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    buffer = io.BytesIO()
    book.save(buffer)
    return io.BytesIO(buffer.getvalue())


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    path = tmp_path / f"data.{request.param}"
    WRITERS[request.param](TABLE, str(path))
    return path


def test_each_format_gives_the_same_table(saved):
    pd.testing.assert_frame_equal(lx.read(saved), TABLE)
    pd.testing.assert_frame_equal(lx.read(io.BytesIO(gzip.compress(saved.read_bytes()))), TABLE)


def test_options_apply_to_each_format(saved):
    table = lx.read(saved, na=[2.5, "9"], text="week", numeric="id")
    assert table["y"].isna().tolist() == [False, True, True, False]
    assert table["week"].tolist() == ["0", "2", "0", "0"]
    assert table["id"].tolist() == [7, 7, 8, pd.NA]


def test_a_truncated_file_is_refused(saved):
    content = saved.read_bytes()
    for size in (len(content) // 2 + 1, len(content) - 9):
        saved.write_bytes(content[:size])
        with pytest.raises(lx.DataError, match="truncated"):
            lx.read(saved)


def test_a_mislabelled_file_names_the_option(saved):
    renamed = saved.rename(saved.with_suffix(".csv"))
    with pytest.raises(lx.DataError, match=r"named as delimited text.*format="):
        lx.read(renamed)
    saved.write_text("a,b\n1,2\n")
    with pytest.raises(lx.DataError, match="format='csv'"):
        lx.read(saved)
    assert lx.read(saved, format="csv")["b"][0] == 2


@pytest.mark.parametrize(
    ("module", "extra", "content"),
    [("python_calamine", "excel", b"\xd0\xcf\x11\xe0"), ("pyreadstat", "stats", b"$FL2")],
)
def test_a_missing_extra_names_its_command(monkeypatch, module, extra, content):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(lx.DataError, match=rf'pip install "longmix\[{extra}\]"'):
        lx.read(io.BytesIO(content))


def test_the_table_is_found_in_a_workbook():
    offset = [["Trial 3"], [], *([None, *row] for row in ROWS), [], [None, "Source: us"]]
    notes = [["Notes"], ["id", "the patient"], ["y", "the outcome"], ["week", "of the visit"]]
    pd.testing.assert_frame_equal(lx.read(workbook(notes=notes, data=offset)), TABLE)


def test_two_tables_need_a_sheet():
    sheets = {"first": ROWS, "2024": ROWS[:-1]}
    with pytest.raises(lx.DataError, match=r"'first' and '2024'.*sheet="):
        lx.read(workbook(**sheets))
    assert [len(lx.read(workbook(**sheets), sheet=s)) for s in ("first", 2, 2024)] == [4, 3, 3]
    with pytest.raises(lx.DataError, match="Did you mean 'first'"):
        lx.read(workbook(**sheets), sheet="frist")
    with pytest.raises(lx.DataError, match="is empty"):
        lx.read(workbook(blank=[]))


def test_a_merged_cell_belongs_to_each_of_its_rows():
    assert lx.read(workbook("A2:A3", data=ROWS))["id"].tolist() == ["007", "007", "8", "9"]


def test_stored_numbers_have_no_notation():
    table = lx.read(workbook(data=[["x", "n"], [1.234, 1], ["2,5", "2"], ["NA", None]]))
    assert table["x"].tolist()[:2] == [1.234, 2.5]
    assert table["n"].tolist() == [1, 2, pd.NA]


def test_workbook_dates():
    moments = [datetime.datetime(2024, 2, 1), datetime.datetime(2024, 2, 3, 10, 30)]
    assert (
        lx.read(workbook(data=[["at", "y"], *([m, 1] for m in moments)]))["at"].tolist() == moments
    )
    with pytest.raises(lx.DataError, match="swapped"):
        lx.read(workbook(data=[["at", "y"], [moments[0], 1], ["13/02/2024", 2]]))


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_are_ordered_categories(tmp_path, suffix):
    path = str(tmp_path / f"data.{suffix}")
    labels = {"pain": {1: "none", 2: "mild", 3: "bad", 9: "refused"}, "age": {99: "refused"}}
    table = pd.DataFrame({"pain": [3, 1, 9], "age": [40, 99, 50]})
    WRITERS[suffix](table, path, variable_value_labels=labels)
    with pytest.warns(lx.LongmixWarning, match=r"99 \('refused'\)"):
        assert lx.read(path)["age"].tolist() == [40, 99, 50]
    for na in (["refused"], [9, 99]):
        read = lx.read(path, na=na)
        assert read["pain"].cat.ordered
        assert read["pain"].cat.categories.tolist() == ["none", "mild", "bad"]
        assert read["pain"].cat.codes.tolist() == [2, 0, -1]
        assert read["age"].dropna().tolist() == [40, 50]
    assert lx.read(path, numeric=["pain", "age"])["pain"].tolist() == [3, 1, 9]


def test_r_classes():
    table = lx.read(KINDS)
    assert table.iloc[0].tolist() == [
        *["007", 1, 1.5, "placebo", "low"],
        *[pd.Timestamp("2024-02-01"), pd.Timestamp("2024-02-01 10:30"), True, "Zürich", "mild"],
    ]
    assert table.isna().sum().tolist() == [1, 1, 1, 1, 0, 1, 2, 1, 0, 1]
    assert table["arm"].cat.categories.tolist() == ["placebo", "drug"]
    assert table["grade"].cat.ordered and table["pain"].cat.ordered
    with pytest.raises(lx.DataError, match="truncated"):
        lx.read(io.BytesIO(gzip.decompress(KINDS.read_bytes())[:-200]))


def test_r_columns_keep_the_order_of_the_rows_whatever_their_class():
    table = lx.read(FILES / "classes.rds")
    plain = ["ts", "years", "named", "asis", "weeks", "labelled", "table", "scaled", "long"]
    for name in [*plain, "pair.a", "bare.1", "inner.x"]:
        assert table[name].tolist() == [10, 20, 30], name
    assert table["pair.b"].tolist() == table["bare.2"].tolist() == [4, 5, 6]
    assert table["words.2"].tolist() == ["d", "e", "f"]
    assert table["day"].dt.day.tolist() == [1, 2, 3]
    assert table["arm"].tolist() == ["u", "<NA>", "v"]
    assert table["pain"].tolist() == ["bad", "mild", "bad"]
    assert lx.read(FILES / "classes.rds", numeric="pain")["pain"].tolist() == [2, 1, 2]


def test_an_r_column_that_is_a_list_of_fields_is_refused():
    with pytest.raises(lx.DataError, match=r"'seen' is not stored as one value a row.*write\.csv"):
        lx.read(FILES / "list_times.rds")


def test_parquet_keeps_categories_and_a_named_index(tmp_path):
    table = TABLE.assign(arm=pd.Categorical(list("abab"), ["b", "a"], ordered=True))
    table.set_index("id").to_parquet(tmp_path / "data.parquet")
    pd.testing.assert_frame_equal(lx.read(tmp_path / "data.parquet")[list(table)], table)


def test_a_repeated_name_in_parquet_loses_no_column(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table([[1], [2]], names=["y", "y"]), tmp_path / "t.parquet")
    with pytest.raises(lx.DataError, match="several columns named 'y'"):
        lx.read(tmp_path / "t.parquet")


@pytest.mark.parametrize("suffix", ["xls", "xlsb", "ods"])
def test_other_workbooks(suffix):
    table = lx.read(FILES / f"visits.{suffix}")
    assert table.drop(columns=["y", "seen"]).to_dict("list") == {
        "id": ["007", "007", "7", "8"],
        "arm": ["Zürich", "Zürich", "drug", "drug"],
        "week": [0, 2, 0, 0],
        "done": [True, False, True, True],
    }
    np.testing.assert_array_equal(table["y"], [1.234, np.nan, 2.5, np.nan])
    assert table["seen"].dt.strftime("%d %b").tolist() == ["01 Feb", "15 Feb", "01 Mar", "02 Mar"]


def test_sas_data_take_their_labels_from_a_catalogue():
    table = lx.read(FILES / "visits.sas7bdat")
    assert table.iloc[0].tolist() == ["007", "Zürich", 1.234, "bad", pd.Timestamp("2024-02-01")]
    assert table.isna().sum().tolist() == [0, 1, 1, 0, 0]
    assert table["pain"].cat.categories.tolist() == ["none", "mild", "bad"]
    alone = io.BytesIO((FILES / "visits.sas7bdat").read_bytes())
    assert lx.read(alone)["pain"].tolist() == [3, 1, 2]


@pytest.mark.parametrize("suffix", ["xls", "xlsb", "ods", "sas7bdat"])
def test_half_of_such_a_file_is_refused(suffix):
    content = (FILES / f"visits.{suffix}").read_bytes()
    with pytest.raises(lx.DataError, match="truncated"):
        lx.read(io.BytesIO(content[: len(content) // 2]))


@pytest.mark.parametrize("suffix", ["xlsb", "ods"])
def test_a_workbook_with_a_wrong_byte_raises_nothing_but_a_data_error(suffix):
    content, refused = (FILES / f"visits.{suffix}").read_bytes(), 0
    for at in range(50, len(content), 150):
        try:
            lx.read(io.BytesIO(content[:at] + b"\xfd" + content[at + 1 :]))
        except lx.DataError:
            refused += 1
    assert refused > 5


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_stata])
def test_codes_for_missing_in_narrow_types(write, tmp_path):
    path = tmp_path / ("data.dta" if write is pd.DataFrame.to_stata else "data.parquet")
    table = pd.DataFrame({"id": [99, 1], "x": np.float32([999.9, 1.5]), "k": np.uint8([99, 2])})
    write(table, path)
    found = lx.read(path, na=[999.9, 99])[list(table)]
    assert found.fillna(0).to_numpy().tolist() == [[99, 0, 0], [1, 1.5, 2]]


@pytest.mark.parametrize("first", [10**17, 10**30])
def test_decimal_identifiers_stay_apart(first, tmp_path):
    table = pd.DataFrame({"id": [decimal.Decimal(first + i) for i in range(3)]})
    table.to_parquet(tmp_path / "data.parquet")
    assert [int(x) for x in lx.read(tmp_path / "data.parquet")["id"]] == table["id"].tolist()


def test_a_questionnaires_yes_is_the_event(tmp_path):
    data = pd.DataFrame({"y": [1.0, 1.0, 1.0, 2.0]})
    labels = {"y": {1: "Yes", 2: "No", 9: "Unknown"}}
    pyreadstat.write_sav(data, tmp_path / "answers.sav", variable_value_labels=labels)
    fit = lx.fit("y ~ 1", lx.read(tmp_path / "answers.sav"), family="binomial")
    assert fit.coef["Intercept"] == pytest.approx(np.log(3))
