"""Chapter 17's reader gives the right numbers, or an error that names the cause."""

from datetime import datetime, time, timedelta
from io import StringIO

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lsqlearn.course.chapters.ch17 import read_table

COLUMNS = {"x": (0, 10), "y": (-5000, 5000)}
RIGHT = [[1, 1234.5], [2, -0.125]]


def read(text, columns=COLUMNS, **settings):
    return read_table(StringIO(text), columns, **{"rows": 2, "decimal": "."} | settings)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("x,y\n1,1234.5\n2,-0.125", {}),
        (" x , y \r\n 1 , 1.2345E3 \r\n\r\n,\r\n2,-.125\r\n,\r\n", {}),
        ("x,y\n1,1234.5,\n2,−0.125,\n", {}),
        ('x,y\n1,"1,234.5"\n2,-0.125', {"thousands": ","}),
        ("x;y\n1;1.234,5\n2;-0,125", {"sep": ";", "decimal": ",", "thousands": "."}),
        ("x\ty\n1\t1 234,5\n2\t-0,125", {"sep": "\t", "decimal": ",", "thousands": " "}),
        ("x,y\n1,1234.5\n2,-0.125\n,\nSum,1234\n,\n\n", {"skipfooter": 1}),
        ('x,y\n1,"$1,234.50"\n2,-$0.125', {}),
        ("x;y\n1;1\xa0234,5 €\n2;(0,125 €)", {"decimal": None}),
        ("x|y\n1|1'234.5\n2|0.125-", {}),
        (
            '"Run 4", by me\n\nsep=;\nX ;Y;Notes, if any\ns;g;\n1;1234,5;\n2;-0,125;ok',
            {"decimal": None},
        ),
        ("\ufeffA title\rx\ty\r1\t1234.5\rx\ty\r2\t-0.125\rTotal\t1234.375\rMeasured by hand", {}),
        ("x   y\n1   1234.5\n2  -0.125", {}),
        ("1,1234.5\n2,-0.125", {"header": None, "names": ["x", "y"]}),
        ("x,y\n1,1234.5\n2,-0.125\n3,NaN\nn/a,4\n5,#N/A", {"rows": 5}),
        ("x;y\n1;1234,5\n2;-0,125\n3;-999,00", {"decimal": ",", "na_values": [-999], "rows": 3}),
        ("x,y\n1,1234.5\n2,-0.125\n3,1.0", {"na_values": {"y": ["1"]}, "rows": 3}),
        ("x, y\n1, 1234.5\n2, -0.125\n3, n.d.", {"na_values": "n.d.", "rows": 3}),
        ("Run 4\nx,y\ns,g\n1,1234.5\n2,-0.125\nSum,1234", {"skiprows": [0, 2], "skipfooter": 1}),
    ],
)
def test_files_as_people_save_them(text, settings):
    assert read(text, **settings).to_numpy().tolist() == RIGHT


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        ("x;y\n1;987\n2;1.234", {"sep": ";", "decimal": ","}, "row 2: '1.234' may have a decimal"),
        ('x,y\n1,987\n2,"1,234"', {}, "row 2: '1,234' may have a decimal"),
        ('x,y\n1,987\n2,"1,5"', {"thousands": ","}, "'1,5' is not a number"),
        ('x,y\n1,987\n2,"0,125"', {"thousands": ","}, "'0,125' is not a number"),
        ("x,y\n1,1234,5\n2,0,125", {}, "do not split"),
        ("x,y\n1,987\n2,1.234", {"decimal": None}, "'1.234' may have a decimal"),
        ("x;y\n1;0,5\n2;0.5", {"decimal": None}, "both '0.5' and '0,5'"),
        ("x\n31/12\n01/01", {"columns": {"x": "%d/%m"}}, "row 2: '01/01' .* next year"),
        ("x,y\n1,5%\n2,0.5", {}, "row 2: '0.5' is not in %"),
        ("x,y\n1,$5\n2,€5", {}, "row 2: '€5' is not in"),
        ("x,y\n1,10²\n2,1_0", {}, "rows 1, 2: '10²' is not a number"),
        ("n,x,y\na,1,2\nTotal,1,2", {}, "looks like a total"),
        ('x,y\n1,"2\n2,3', {}, "row 1: '\"2' is not a number"),
        ("x,y\ns,g\n1,2\n2,3", {"rows": 3}, "row 1: 's' is not a number"),
        ("x,y\n1,2\n2,3\n3,5", {}, "expect 2 rows, but 3"),
        ("x,y\n1,2\n2,3", {"skipfooter": 1}, "expect 2 rows, but 1"),
        ("x,y\n", {}, "expect 2 rows, but 0"),
        ("x (s);y\n1;2\n2;3", {}, r"headed 'x'.*'x \(s\)', 'y'"),
        ("x,y,y\n1,2,3\n2,3,4", {}, "More than one column"),
        ("x,y\n1,2\n-999,3", {}, "row 2: -999.0 is outside"),
        ("x,y\n1,inf\n2,<0.5", {}, "rows 1, 2: 'inf' is not a number"),
        ("x,y\n1,\n,3", {}, "No row is complete"),
        ("x,y\n1,2\n2,3", {"thousands": "."}, "must differ"),
        ("x,y\n1,2\n2,3", {"columns": {"x": [0, 10]}}, "round brackets"),
        ("x,y\n1,2\n2,3", {"columns": {"x": float}}, "Give .lowest, highest"),
        ("x\n04/13/2024\n04/14/2024", {"columns": {"x": "%d/%m/%Y"}}, "not a date or time in"),
        ("x\nnorth\nNord", {"columns": {"x": ["north", "south"]}}, "row 2: 'Nord' is none"),
    ],
)
def test_what_could_be_misread_is_refused(text, settings, words):
    with pytest.raises(ValueError, match=words):
        read(text, **settings)


def test_rows_left_out_are_counted_and_the_others_keep_their_numbers(capsys):
    data = read("x,y,note\n1,n.d.,\n2,3,\n,4,lost\n4,-999,\n5,6,", rows=5, na_values=["n.d.", -999])
    assert data.index.tolist() == [2, 5]
    account = "5 rows were read, 3 left out, and 2 kept. "
    account += "x is missing in row 3. y is missing in rows 1, 4."
    assert capsys.readouterr().out.split() == account.split() == data.attrs["account"].split()


def test_a_level_called_none_is_not_missing():
    data = read("drug\nNone\nNA\nA", {"drug": ["None", "A", "NA"]}, rows=3)
    assert data.to_dict("list") == {"drug=A": [0, 0, 1], "drug=NA": [0, 1, 0]}


def test_a_spreadsheet_may_mix_real_cells_with_text(tmp_path):
    cells = {"day": [datetime(2024, 4, 15), "22.04.2024"], "x": [1, 2.0], "y": ["1234,5", -0.125]}
    pd.DataFrame(cells).to_excel(path := tmp_path / "Run.XLSX", index=False, engine="openpyxl")
    columns = COLUMNS | {"day": "%d.%m.%Y"}
    data = read_table(path, columns, rows=2, decimal=",")
    assert data.to_numpy().tolist() == [[1, 1234.5, 0], [2, -0.125, 7]]
    assert read_table(path, {"x": [1, 2]}, rows=2, decimal=",")["x=2"].tolist() == [0, 1]
    with pytest.raises(ValueError, match="day, rows 1, 2.* is not a number"):
        read_table(path, {"day": (0, 1e30)}, rows=2, decimal=",")


def test_another_encoding_is_asked_for_and_then_read(tmp_path):
    (path := tmp_path / "old.csv").write_bytes("µg\n1\n2\n".encode("cp1252"))
    settings = {"columns": {"µg": (0, 5)}, "rows": 2, "decimal": "."}
    with pytest.raises(ValueError, match="cp1252"):
        read_table(path, **settings)
    assert read_table(path, **settings, encoding="cp1252")["µg"].tolist() == [1, 2]


def test_letter_case_matters_only_where_it_tells_things_apart():
    data = read(
        "T,t,SITE\n1,2,North \n3,4,south", {"t": (0, 9), "T": (0, 9), "Site": ["south", "north"]}
    )
    assert data.to_dict("list") == {"t": [2, 4], "T": [1, 3], "Site=north": [1, 0]}


@pytest.mark.parametrize(("limits", "values"), [((0, 100), [10, 0.5]), ((0, 1), [0.1, 0.005])])
def test_the_range_says_what_a_percentage_is(limits, values):
    data = read("p\n10%\n0.5 %", {"p": limits})
    assert data.p.tolist() == values and f"10% is read as {values[0]}." in data.attrs["account"]


@pytest.mark.parametrize(
    "text", ["5/4/2024", "05.04.2024", "2024-04-05", "2024/04/05", "5 Apr 2024", "45387"]
)
def test_a_date_that_has_one_reading_is_read(text):
    assert read(f"d\n{text}\n12/04/2024", {"d": "%d/%m/%Y"}).d.tolist() == [0, 7]


@pytest.mark.parametrize(
    ("clock", "minutes"),
    [
        ("23:40 23:50 00:00 00:10", [0, 10, 20, 30]),
        ("00:10 00:00 23:50", [20, 10, 0]),
        ("18:00 22:00 06:00", [0, 240, 720]),
        ("23:50 24:00 25:30:00", [0, 10, 100]),
        ("11:00 09:00 12:00 10:00 09:30", [120, 0, 180, 60, 30]),
        ("09:00 13:00 17:00 08:30", None),
        ("11:50 12:10 12:50 01:10", None),
        ("23:50 00:10 23:40", None),
        ("00:00 08:00 16:00 00:00 08:00", None),
    ],
)
def test_clock_times_may_cross_midnight_where_their_order_shows_it(clock, minutes):
    arguments = {"text": "\n".join(["t", *clock.split()]), "rows": len(clock.split())}
    if minutes is None:
        with pytest.raises(ValueError, match="cross midnight"):
            read(columns={"t": "%H:%M"}, **arguments)
    else:
        assert np.allclose(read(columns={"t": "%H:%M"}, **arguments).t * 1440, minutes)


def test_the_clock_may_go_back_where_a_new_series_begins():
    data = read("s,t\na,9:00\na,15:00\nb,9:00\nb,12:00", {"s": ["a", "b"], "t": "%H:%M"}, rows=4)
    assert np.allclose(data.t * 24, [0, 6, 0, 3])


def test_a_date_and_a_time_in_two_columns_add_up():
    data = read("d,t\n5/4/2024,23:00\n6/4/2024,01:00", {"d": "%d/%m/%Y", "t": "%H:%M"})
    assert np.allclose(np.diff(data.d + data.t) * 24, 2)


def workbook(path, *rows, merge=None):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in ["A title"], [], *rows:
        sheet.append(row)
    if merge:
        sheet.merge_cells(merge)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


def test_a_spreadsheets_times_flags_and_merged_labels(tmp_path):
    path = workbook(
        tmp_path,
        ["site", "at", "took", "ok"],
        ["a", time(23, 30), timedelta(hours=23), True],
        [None, time(0, 30), timedelta(hours=26), False],
        merge="A4:A5",
    )
    columns = {"site": ["b", "a"], "at": "%H:%M", "took": "%H:%M", "ok": [False, True]}
    data = read_table(path, columns, rows=2, sep=";")
    assert np.allclose(data, [[1, 0, 0, 1], [1, 1 / 24, 3 / 24, 0]])
    assert "The sheet read is 'Data'" in data.attrs["account"]


@pytest.mark.parametrize(
    ("cells", "expected", "words"),
    [
        ([1, True], (0, 9), "row 2: True is not a number"),
        ([datetime(2024, 5, 4), "13/04/2024"], "%d/%m/%Y", "swapped day and month"),
        ([0.1, 0.25], (0, 100), "stores 10% as 0.1"),
        ([time(9), time(10)], "%d/%m/%Y", "not a date"),
    ],
)
def test_what_a_spreadsheet_may_have_changed_is_refused(cells, expected, words, tmp_path):
    with pytest.raises(ValueError, match=words):
        read_table(workbook(tmp_path, ["x"], *zip(cells)), {"x": expected}, rows=2)


def test_an_open_document_spreadsheet_and_a_damaged_one(tmp_path):
    pd.DataFrame(RIGHT, columns=["x", "y"]).to_excel(path := tmp_path / "a.ods", index=False)
    assert read_table(path, COLUMNS, rows=2).to_numpy().tolist() == RIGHT
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(ValueError, match="damaged"):
        read_table(path, COLUMNS, rows=2)


def test_a_misspelt_option_is_refused_and_not_passed_over(tmp_path):
    with pd.ExcelWriter(file := tmp_path / "runs.xlsx") as book:
        for name, y in ("first", [1, 2]), ("second", [3, 4]):
            pd.DataFrame({"x": [1, 2], "y": y}).to_excel(book, sheet_name=name, index=False)
    assert read_table(file, COLUMNS, rows=2, sheet_name="second").y.tolist() == [3, 4]
    with pytest.raises(ValueError, match="no option 'sheet'.*sheet_name"):
        read_table(file, COLUMNS, rows=2, sheet="second")
