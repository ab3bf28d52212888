import csv
import unicodedata

import pandas as pd
from hypothesis import example, given, settings
from hypothesis import strategies as st

from neuralrft.tables import write_table
from neuralrft.tables.cells import numbers, texts
from neuralrft.tables.sheets import read_sheet

# The reader drops stray spaces and control characters, so no table of ours holds any.
letters = st.sampled_from("'\"=+-@#,;|. 019e$") | st.characters(categories=["L", "N", "P", "S"])
names = st.text(letters, max_size=8).map(
    lambda t: " ".join(unicodedata.normalize("NFC", t).split())
)
rows = st.lists(st.tuples(names, st.floats(allow_nan=False, allow_infinity=False)), min_size=1)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(rows=rows)
@example(rows=[(name, 0.1) for name in ("007", "NA", "=1+1", "'=1", "$x$", "../a", "-5", "#1", "")])
def test_a_written_table_reads_back_the_same(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    write_table(pd.DataFrame(rows, columns=["name", "value"]), path)
    sheet = read_sheet(path, ["name", "value"])
    assert list(zip(texts(sheet, 0), numbers(sheet, 1), strict=True)) == rows


def test_no_text_is_written_as_a_formula(tmp_path):
    table = pd.DataFrame({"name": ["=1+1", "@a", "-2+3", "-2", "a=b"], "value": -1.5})
    write_table(table, tmp_path / "t.csv")
    found = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1:]
    assert found == [[name, "-1.5"] for name in ("'=1+1", "'@a", "'-2+3", "-2", "a=b")]
    assert table.name[0] == "=1+1"
