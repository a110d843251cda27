"""CSV files as people save them."""

import bz2
import gzip
import io
import lzma
import random
import warnings
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import longmix as lx
from longmix.io import sources

pytestmark = pytest.mark.filterwarnings("error", "ignore:.id. has both .007. and .7.")

CLEAN = "id,site,week,y\n007,Zürich,0,1.5\n007,Zürich,2,\n7,Besançon €5,0,-1234.25\n"
TABLE = {
    "id": ["007", "007", "7"],
    "site": ["Zürich", "Zürich", "Besançon €5"],
    "week": [0, 2, 0],
    "y": [1.5, np.nan, -1234.25],
}


def read(content, **options):
    return lx.read(io.BytesIO(content.encode() if isinstance(content, str) else content), **options)


def column(*cells, sep="\t", **options):
    lines = [f"{row}{sep}{cell}" for row, cell in enumerate(cells)]
    return read("\n".join([f"row{sep}x", *lines]), **options)["x"]


def zipped(*contents):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return buffer.getvalue()


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())
SAVED = {
    "clean": CLEAN,
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace("-1234", "−1\u00a0234"),
    "thousands commas": CLEAN.replace("-1234.25", '"-1,234.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",\n", ",NA\n")
    .replace("Besançon €5", '"Besançon €5"')
    .replace(",", "   "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Trial 3, final\n\n" + CLEAN,
    "title as wide as the table": "Trial 3, final, all sites, checked\n\n" + CLEAN,
    "padded title": "Trial 3,,,\n,,,\n" + CLEAN,
    "export details": "Study:,ABC,,\nSaved:,2024,,\n" + CLEAN,
    "comments": "# saved 2024\n# by a, b, c, d\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("1.5\n", "1.5\n\n,,,\n   \n") + ",,,\n\n",
    "notes below": CLEAN + "\nSource: the registry, 2024\n",
    "padded notes below": CLEAN + ",,,\nSource: the registry,,,\n",
    "padded cells": CLEAN.replace(",", " , "),
    "quoted": QUOTED,
    "quoted after spaces": QUOTED.replace(",", ", "),
    "empty margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "separator after each row": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "NA": CLEAN.replace(",\n", ",NA\n"),
    "dot": CLEAN.replace(",\n", ",.\n"),
    "loose accent": CLEAN.replace("ü", "u\u0308", 1),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN),
}


@pytest.mark.parametrize("how", SAVED)
def test_every_way_of_saving_gives_the_same_table(how):
    pd.testing.assert_frame_equal(read(SAVED[how]), pd.DataFrame(TABLE))


@pytest.mark.parametrize("word", ["é", "€5", "≤5", "ñ", "µg", "“x”"])
def test_short_files_are_decoded_rightly(word):
    for encoding in ["utf-8", "utf-16", *["cp1252"] * (word != "≤5")]:
        assert read(f"a;b\n{word};1\n{word};2\n".encode(encoding), text="a")["a"][0] == word


def test_other_encodings_are_named():
    assert read("a,b\nда,1\n".encode("cp1251"), encoding="cp1251")["a"][0] == "да"
    with pytest.raises(lx.DataError, match="encoding="):
        read(CLEAN.encode("utf-16-le"))
    with pytest.raises(lx.DataError, match="unknown encoding"):
        read(CLEAN, encoding="klingon")


def test_row_labels_from_r_and_pandas_do_not_shift_the_columns():
    for text in ['"a" "b"\n"1" 5 6\n"2" 7 8\n', ",a,b\n0,5,6\n1,7,8\n"]:
        assert read(text)[["a", "b"]].to_numpy().tolist() == [[5, 6], [7, 8]]


def test_numbers_may_be_column_names():
    assert list(read("id,0,1,2\na,5,6,7\nb,5,6,7\n")) == ["id", "0", "1", "2"]
    assert list(read("0,1\n5,6\n", skip=0)) == ["0", "1"]


def test_floats_are_read_exactly_and_can_be_assigned_to():
    values = np.random.default_rng(0).normal(size=700) * 1e-7
    table = read("y,n\n" + "".join(f"{value!r},1\n" for value in values.tolist()))
    assert (table["y"] == values).all()
    table.loc[0, ["y", "n"]] = 2
    assert table["n"].sum() == 701


@pytest.mark.parametrize(
    "labels",
    [["007", "7"], ["12345678901234567890", "12345678901234567891"], ["0x1F", "31", "a", "b", "c"]],
)
def test_codes_stay_as_typed_in_any_column(labels):
    assert column(*labels).tolist() == labels


@pytest.mark.parametrize("labels", [["1.1", "1.10"], ["1E5", "2E3"], ["01-02-03", "01-02-04"]])
def test_identifiers_are_never_fractions_or_dates(labels):
    assert read("PatientID,y\n{},1\n{},2\n".format(*labels))["PatientID"].tolist() == labels


def test_a_measurement_is_not_taken_for_an_identifier():
    table = read("p,lipid,COVID,patient_weight\n0.5,1.5,1.5,70.5\n")
    assert (table.dtypes == "float64").all()


def test_a_gap_does_not_make_floats_of_integers():
    assert column("9007199254740993", "", "9007199254740992").dropna().tolist() == [
        2**53 + 1,
        2**53,
    ]
    assert read("id,y\n12,1\n12.0,2\n")["id"].tolist() == [12, 12]


def test_a_column_can_be_declared_numbers_or_text():
    assert column("01", "02", numeric="x").tolist() == [1, 2]
    assert column("NA", "1", "", text="x").fillna("?").tolist() == ["NA", "1", "?"]
    with pytest.raises(lx.DataError, match=r"'<0.5' \(row 3\)"):
        column("1", "<0.5", numeric="x")
    with pytest.raises(lx.DataError, match="Did you mean 'row'"):
        column("1", text="rwo")


def test_missing_values():
    assert column("None", "Na", "-", "NA").fillna("?").tolist() == ["None", "Na", "-", "?"]
    assert column("-99", "-99.0", "1.5", "<0.5", na=[-99, "<0.5"]).isna().tolist() == [1, 1, 0, 1]
    assert column("TRUE", "false", "").tolist() == [True, False, pd.NA]


@pytest.mark.parametrize("stray", ["<0.5", "1,5", "12%"])
def test_a_stray_never_makes_a_factor_silently(stray):
    with pytest.warns(lx.LongmixWarning, match=stray):
        x = column(*[f"{value}.25" for value in range(700)], stray)
    with pytest.raises(lx.DataError, match=stray):
        lx.fit("y ~ x", {"x": x, "y": np.arange(701.0)})


@pytest.mark.parametrize("template", ["${}.5", "{}%", "{}.5 kg"])
def test_decorated_measurements_are_no_factor_either(template):
    with pytest.raises(lx.DataError, match="holds numbers"):
        lx.fit("y ~ x", {"x": [template.format(n % 20) for n in range(40)], "y": np.arange(40.0)})


def test_labels_that_differ_in_case_are_kept_for_factor():
    data = read("g,y\nAA,1\nAa,2\nAA,3\nAa,5\n")
    assert lx.fit("y ~ factor(g)", data).coef.iloc[1] == pytest.approx(1.5)
    with pytest.raises(lx.DataError, match="differ only in case"):
        lx.fit("y ~ g", data)


@pytest.mark.parametrize(("cell", "sep"), [("1,234", "\t"), ("1.234", ";")])
def test_a_mark_before_three_digits_is_ambiguous(cell, sep):
    with pytest.raises(lx.DataError, match=rf"'{cell}' \(row 3\).*decimal="):
        column("5", cell, sep=sep)
    other = "," if "." in cell else "."
    assert column("5", cell, sep=sep, decimal=cell[1]).tolist() == [5, 1.234]
    assert column("5", cell, sep=sep, decimal=other).tolist() == [5, 1234]


def test_other_columns_settle_the_decimal_mark():
    assert read("a;b\n1.234;0,5\n")["a"][0] == 1234
    assert read("a;b\n1.234;0.5\n")["a"][0] == 1.234
    assert read("a;b\n1,234;5\n")["a"][0] == 1.234
    assert read("a,b\n1.234,5\n")["a"][0] == 1.234
    with pytest.raises(lx.DataError, match="decimal="):
        read('a,answers\n1.234,"1,2"\n')


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y"],
        *["%d %b %Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y", "%d%b%Y:00:00:00"],
        *["%Y-%m-%d 00:00", "%Y-%m-%dT00:00:00.000", "%m/%d/%Y 12:00 AM"],
    ],
)
def test_dates_in_the_usual_spellings(spelling):
    dates = pd.to_datetime(["2024-02-01", "2024-08-31", "2024-02-01"])
    assert column(*dates.strftime(spelling)).tolist() == dates.tolist()


def test_times_of_day_and_zones():
    assert column("3rd Sept 2024 1:05 pm")[0] == pd.Timestamp("2024-09-03 13:05")
    moments = column("2024-01-01T10:00:00+02:00", "2024-01-01T08:00:00Z", "")
    assert moments[0] == moments[1] == pd.Timestamp("2024-01-01 08:00", tz="UTC")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "01/02/2024"], r"'01/02/2024' \(row 3\), could be day-first"),
        (["13/02/2024", "02/13/2024"], "day first in '13/02/2024'"),
        (["2024-01-02", "13/02/2024"], "mixes"),
        (["2024-01-02", "2024-02-31"], r"'2024-02-31' \(row 3\) is not one"),
        (["2024-01-02", "2024-01-03", "soon"], "'soon'"),
    ],
)
def test_doubtful_dates_are_refused(cells, message):
    with pytest.raises(lx.DataError, match=message):
        column(*cells)


def test_dayfirst_settles_dates_and_is_never_overruled():
    assert column("01/02/2024", dayfirst=True)[0].month == 2
    assert column("01/02/2024", dayfirst=False)[0].month == 1
    with pytest.raises(lx.DataError, match="13/02/2024"):
        column("13/02/2024", dayfirst=False)


def test_order_states_categories():
    x = column("post", "pre", "", order={"x": ["pre", "mid", "post"]})
    assert x.cat.ordered and x.cat.codes.tolist() == [2, 0, -1]
    assert column("2", "1", order={"x": ["2", "1"]}).cat.categories.tolist() == [2, 1]
    with pytest.raises(lx.DataError, match="leaves out 'post'"):
        column("post", "pre", order={"x": ["pre"]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\ufeff\n", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b", "no rows"),
        ("1,2\n3,4\n", "only numbers"),
        ("a,a\n1,2\n", "several columns named 'a'"),
        (CLEAN + "8,Bern", "Row 5 .* 2 fields .* cut short"),
        (CLEAN + "\n8,Bern", "Row 6 .* 2 fields"),
        (CLEAN + "8,Bern,0,1,5\n", "Row 5 .* quotation marks"),
        ("a,b\n1,2,5\n2,3,5\n", "Row 2 .* 3 fields"),
        (CLEAN + '8,"Bern,0,1\n9,Bern,0,1\n', "never closed"),
        (CLEAN + '8,Bern,0,"1\n9,Bern,0,1\n', "row 5 .* never closed"),
        (CLEAN + "Total,,2,5\n", "'Total' .* summary"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated"),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-12], "truncated"),
        (zipped(CLEAN)[:-30], "truncated"),
        (zipped(CLEAN, CLEAN), "0.csv and 1.csv"),
        ("<!DOCTYPE html><table>", "web page"),
        ('[{"a": 1}]', "JSON"),
        (bytes(range(256)) * 4, "not text"),
    ],
)
def test_bad_files_get_their_cause(content, message):
    with pytest.raises(lx.DataError, match=message):
        read(content)


def test_a_file_that_unpacks_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(sources, "MOST_UNPACKED", 1000)
    for pack in (gzip.compress, zipped):
        with pytest.raises(lx.DataError, match="unpacks to over"):
            read(pack(b"1,2\n" * 500_000))


def test_paths(tmp_path, monkeypatch):
    (tmp_path / "trial.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(lx.DataError, match=r"Did you mean 'trial\.csv'"):
        lx.read(tmp_path / "trail.csv")
    with pytest.raises(lx.DataError, match="Cannot read"):
        lx.read(tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO(CLEAN))
    pd.testing.assert_frame_equal(lx.read("-"), lx.read(tmp_path / "trial.csv"))


def test_damaged_text_raises_nothing_but_a_data_error():
    rng = random.Random(0)
    pieces = [*',;\t"\n\r .-0a\0é', "2024-01-02", "1/2/2024", "NA", "1,234", "10:61"]
    tables = 0
    for _ in range(150):
        text = list(rng.choice([CLEAN, SEMICOLONS, QUOTED, ""]))
        for _ in range(rng.randint(1, 6)):
            at = rng.randint(0, len(text))
            text[at : at + rng.choice([0, 1, 30])] = rng.choice(pieces)
        with suppress(lx.DataError, lx.LongmixWarning):
            tables += not read("".join(text)).empty
    assert tables > 10


WIDE = "".join(f"{unit},A,{120 + unit},{110 + unit}\n" for unit in range(1, 7))


@pytest.mark.parametrize(
    "note",
    ["* seated", '"Note: seated, left arm"', "Source: clinic,,,", "All values are in mmHg,,,"],
)
def test_a_footnote_needs_no_empty_row_above_it(note):
    table = read(f"id,arm,y0,y4\n{WIDE}7,,,\n{note}\n")
    assert table["id"].tolist() == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    "rows",
    [
        WIDE + "".join(f"{name},,1,2\n" for name in ("Mean", "SD", "Min", "Max", "N")),
        WIDE + "Mean (all),,1,2\n",
        WIDE + "Overall,,1,2\n",
        "Subtotal,,1,2\n" + WIDE * 3,
    ],
)
def test_a_summary_never_passes_for_a_unit(rows):
    with pytest.raises(lx.DataError, match="looks like a summary"):
        read(f"id,arm,y0,y4\n{rows}")


def test_a_label_with_a_summarys_word_is_data():
    names = ["Total protein", "Albumin", "Mean cell volume", "Urea", "CD4"]
    assert read("test,y\n" + "".join(f"{name},1\n" for name in names))["test"].tolist() == names


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,arm,BP,\n,,0,4", ["id", "arm", "BP 0", "BP 4"]),
        ("id,arm,BP,\nid,arm,0,4", ["id", "arm", "BP 0", "BP 4"]),
        (",,BP,\nid,arm,week 0,week 4", ["id", "arm", "week 0", "week 4"]),
        ("id,BP,,\n,0,4,8", ["id", "BP 0", "BP 4", "BP 8"]),
        ("Trial 7,,Exported today,\nid,arm,0,4", ["id", "arm", "0", "4"]),
    ],
)
def test_a_header_may_take_two_rows(header, names):
    table = read(f"{header}\n{WIDE}")
    assert list(table) == names
    assert table.iloc[:, 2].tolist() == [121, 122, 123, 124, 125, 126]


def test_a_remark_in_the_margin_is_no_second_header():
    assert read("id,y,\n,1,lost\n2,3,\n4,5,\n")["y"].tolist() == [1, 3, 5]


def test_headings_tell_repeated_names_apart():
    wide = read("id,SBP,,DBP,\n,week 0,week 4,week 0,week 4\n1,150,140,90,85\n2,160,155,95,92\n")
    long = lx.to_long(wide, "id", "week")
    assert long.iloc[1].to_dict() == {"id": 1, "week": 4, "SBP": 140, "DBP": 85}


@pytest.mark.parametrize(("sep", "mark"), [(",", "."), (";", ",")])
@pytest.mark.parametrize("other", ["1.5", "3"])
def test_a_column_among_hundreds_is_read_as_it_is_alone(sep, mark, other):
    kinds = {
        "a": ["1", "2", "3"],
        "b": ["1", "NA", "-99"],
        "c": ["1.0", "2.0", ""],
        "codes": ["01", "02", "03"],
        "site_id": ["1.10", "1.1", "2"],
        "empty": ["", "NA", ""],
        "kept": ["1", "2", "3"],
    }

    def table(name, names, cells):
        rows = [[name, *names], *([cell, *cells] for cell in kinds[name])]
        text = "\n".join(sep.join(row).replace(".", mark) for row in rows)
        return read(text, na=-99, text=[name] if name == "kept" else None)

    for name in kinds:
        among = table(name, [f"y{k}" for k in range(300)], [other] * 300)
        pd.testing.assert_series_equal(among[name], table(name, ["label"], ["x"])[name])
        assert among["y299"].tolist() == [float(other)] * 3
        # pandas warns here if each column has memory of its own.
        among["new"] = 1


def test_lists_of_codes_do_not_show_the_decimal_mark():
    with pytest.raises(lx.DataError, match="decimal="):
        read("a;answers\n1.234;1,2\n2.345;3\n")


@pytest.mark.parametrize("mark", "-/.")
def test_a_short_year_may_come_first(mark):
    cells = [date.replace("-", mark) for date in ("24-01-15", "24-02-12", "24-03-11")]
    with pytest.raises(lx.DataError, match="start or end with the year"):
        column(*cells)
    assert read("\n".join(["x", *cells]), dayfirst=True)["x"][0] == pd.Timestamp("2015-01-24")


def test_a_code_for_missing_is_still_a_subject():
    text = "id,y\n99,1\n98,99\n-9,2\n"
    assert read(text, na=[99, -9]).fillna(0).to_numpy().tolist() == [[99, 1], [98, 0], [0, 2]]
    assert read(text, na=99, numeric="id")["id"].isna().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ("y;form\n2,496;2.1\n2,587;2.1\n", ",", [2.496, 2.587]),
        ('y,signs\n998,"1,2"\n"1,034",3\n', ".", [998, 1034]),
        ("y\tsigns\n998\t1,2\n1,034\t3\n", ".", [998, 1034]),
    ],
)
def test_a_column_of_codes_does_not_settle_the_decimal_mark(text, decimal, expected):
    with pytest.raises(lx.DataError, match="decimal="):
        read(text)
    assert read(text, decimal=decimal)["y"].tolist() == expected


@pytest.mark.parametrize("label", ["N", "SD", "Std. Dev.", "Max", "Summe"])
def test_a_row_of_statistics_is_no_unit(label):
    with pytest.raises(lx.DataError, match=r"\(row 7\), which looks like a summary"):
        read(f"id,y\n1,2\n2,3\n3,4\n4,5\n\n{label},4\n")


def test_error_cells_and_invisible_characters_make_no_labels():
    with pytest.warns(lx.LongmixWarning, match="'arm' .* '#NAME"):
        table = read("id,arm,y\n1,a\u00adb,2\u200b\n\ufeff1,ab,3\n#REF!,#NAME?,#DIV/0!\n")
    assert table.iloc[:2].to_numpy().tolist() == [[1, "ab", 2], [1, "ab", 3]]
    assert table.iloc[2].isna().all()


def test_identifiers_that_a_spreadsheet_changed():
    rounded = "id,y\n1.23487E+11,1\n1.23487E+11,2\n"
    with pytest.raises(lx.DataError, match=r"row 2.*merges units"):
        read(rounded)
    assert read(rounded, text="id")["id"][0] == "1.23487E+11"
    with pytest.warns(lx.LongmixWarning, match="both '0308' and '308'"):
        assert read("id,y\n308,1\n0308,2\n")["id"].tolist() == ["308", "0308"]
    assert read("id,y\n0,1\n0308,2\n309,3\n")["id"].nunique() == 3


def test_marks_with_commas():
    assert read("x;y\n1;-99,00\n2;1,5\n", na="-99,0")["y"].isna().tolist() == [True, False]
    assert read('x,y\n1.5,"9,999"\n2,9.999\n', na="9,999")["y"].isna().tolist() == [True, False]
    with pytest.raises(lx.DataError, match="each mark on its own"):
        read("x,y\n1,-99\n2,-98\n", na="-99,-98")


def test_a_first_row_whose_number_is_missing_is_no_header():
    table = read("id,arm,y,\nA,drug,NA,x\nB,drug,3,\nC,drug,4,\n")
    assert table["id"].tolist() == ["A", "B", "C"]


@pytest.mark.parametrize("header", ["id,arm,resp", "#id,arm,resp"])
def test_a_missing_word_makes_no_header_of_the_row_above(header):
    table = read(f"{header}\na,P,yes\nb,T,no\n\nc,P,no\nd,T,NA\ne,T,yes\nf,P,yes\n")
    assert table.iloc[:, 0].tolist() == list("abcdef")


def test_a_missing_number_shows_the_header_below_notes():
    assert list(read("Study,pilot,draft\n\nid,arm,y\nA,P,NA\nB,T,3\n")) == ["id", "arm", "y"]


@pytest.mark.parametrize(
    "labels",
    [
        ["50", "100", "150", "200", "Max"] * 3,
        ["N", "N+P1", "N+P2", "P1", "P2"] * 3,
        ["SD", "MD1", "MD2", "MD3"],
        ["Dog1", "Dog2", "Dog3", "Dog4", "Max", "Max"],
    ],
)
def test_a_statistics_name_may_be_a_label(labels):
    text = "group,y\n" + "".join(f"{label},1\n" for label in labels)
    with warnings.catch_warnings(action="ignore"):
        assert read(text)["group"].tolist() == labels


def test_a_rare_rating_is_no_summary():
    text = "id,rating,y\n1,Good,1\n2,Poor,2\n3,Good,3\n"
    assert read(text + "4,Average,4\n")["rating"].iloc[-1] == "Average"
    for summary in (text + ",Average,2\n", ",id,y\n1,A1,1\n2,A1,2\n3,A2,3\n4,Total,6\n"):
        with pytest.raises(lx.DataError, match="looks like a summary"):
            read(summary)


def test_a_label_that_is_read_as_missing_is_named():
    text = 'OME,y\n"N/A",1\n"low",N/A\n"N/A",3\nNA,4\n'
    with pytest.warns(lx.LongmixWarning, match="'OME' .* 2 of its 4 rows .* 'N/A'.* text="):
        assert read(text)["OME"].isna().sum() == 3
    assert read(text, na="N/A")["OME"].isna().sum() == 3
    assert read(text, text="OME", na="NA")["OME"].dropna().tolist() == ["N/A", "low", "N/A"]


def test_a_mark_with_a_decimal_comma_need_not_occur():
    assert read("id;y\n9;1,5\n2;2,5\n", na="-99,9")["y"].tolist() == [1.5, 2.5]
    for mark in ("-99,-98", "99,98"):
        with pytest.raises(lx.DataError, match="No cell holds"):
            read("id;y\n1;1,5\n2;99\n", na=mark)


def test_padded_exponents_are_numbers():
    assert read("dose,y\n1E0,0.5\n1E05,1.5\n")["dose"].tolist() == [1, 1e5]


def test_a_total_is_no_rating():
    rows = "".join(f"P{i},{'AB'[i % 2]},{i}\n" for i in range(8))
    with pytest.raises(lx.DataError, match="looks like a summary"):
        read(f"id,arm,y\n{rows}n=8,Total,36\n")


def test_a_stated_encoding_is_checked():
    with pytest.raises(lx.DataError, match="is not utf_8 text"):
        read("site,y\nZürich,1\n".encode("cp1252"), encoding="utf_8")


def test_a_repeated_header_is_located():
    with pytest.warns(lx.LongmixWarning, match=r"'x' \(row 4\)"):
        read("id,x\nA,1\nB,2\nid,x\nC,3\n")


def test_a_carriage_return_starts_no_row(tmp_path):
    lx.io.write_table(pd.DataFrame({"id": ["a\r=2"], "y": [1]}), tmp_path / "o.csv")
    assert lx.read(tmp_path / "o.csv").to_numpy().tolist() == [["a\n=2", 1]]
