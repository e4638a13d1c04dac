import io

import numpy as np
import pandas as pd
import pytest

from qlab import QlabError, hsm


def read_csv_text(text, **options):
    frame = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    return hsm.read_tables(frame, **options)


@pytest.fixture
def poll():
    return hsm.load("clinton-gore").to_frame()


def test_read_tables_reads_counts_respondents_and_proportions_alike(poll, tmp_path):
    responses = poll.loc[poll.index.repeat(poll["count"].astype(int))].drop(columns="count")
    responses = responses.sample(frac=1, random_state=0).assign(id=range(len(responses)))
    totals = poll.groupby("order")["count"].transform("sum")
    proportions = poll.drop(columns="count").assign(Percent=100 * poll["count"] / totals, N=totals)
    proportions.to_csv(tmp_path / "shares.csv", sep=";", decimal=",", index=False)
    for source in (poll, responses, responses.assign(weight=250.0), tmp_path / "shares.csv"):
        tables = hsm.read_tables(source)
        assert tables.orders == (("Clinton", "Gore"), ("Gore", "Clinton"))
        assert tables.counts == pytest.approx(poll["count"])


def test_read_tables_scales_weighted_counts_to_the_effective_size():
    tables = read_csv_text("A,weight\nx,1\nx,1\ny,4\ny,2\n")
    assert tables.counts == pytest.approx(np.array([2, 6]) / 8 * 8**2 / 22)
    assert tables.respondents == 4
    assert tables.weights == pytest.approx(np.array([2 / 2, 20 / 6]) * 8 / 22)


def test_read_tables_infers_orders_from_filled_columns_and_zero_fills_cells():
    tables = read_csv_text("A,B,C,count\nx,x,,3\ny,y,,4\n,x,u,5\n,y,v,6\n,,,2\n")
    assert tables.orders == (("A", "B"), ("B", "C"))
    assert tables.counts.tolist() == [3, 0, 0, 4, 5, 0, 0, 6]
    assert "1 row(s) answer none" in " ".join(tables.notes)


def test_read_tables_keeps_labels_as_text_and_notes_merged_spellings(tmp_path):
    (tmp_path / "a.csv").write_text("A,B\nNA,Yes\nNone,yes \n01,Yes\n1,no\n10,no\n2,no\nNA,no\n")
    tables = hsm.read_tables(tmp_path / "a.csv", missing=[])
    assert tables.levels == {"A": ("01", "1", "2", "10", "NA", "None"), "B": ("no", "Yes")}
    assert "'Yes', 'yes' were read as one" in " ".join(tables.notes)


def test_read_tables_accepts_a_variable_named_n_if_an_order_names_it():
    tables = read_csv_text("order,N,P\nN>P,1,1\nN>P,2,2\np > n,1,2\n")
    assert (tables.orders, tables.counts.sum()) == ((("N", "P"), ("P", "N")), 3)


def test_read_tables_separates_or_pools_groups_on_request(poll):
    waves = pd.concat([poll.assign(wave=10), poll.assign(wave=9, count=2 * poll["count"])])
    groups = hsm.read_tables(waves, by="Wave")
    assert {name: tables.counts.sum() for name, tables in groups.items()} == {"9": 1758, "10": 879}
    assert hsm.read_tables(waves, variables=["Clinton", "Gore"]).counts.sum() == 3 * 879
    with pytest.raises(QlabError, match="several values of 'wave'"):
        hsm.read_tables(waves)
    with pytest.raises(QlabError, match="Choose one"):
        hsm.fit(groups)
    assert hsm.compare(groups)["group"].unique().tolist() == ["9", "10"]


@pytest.mark.parametrize("name", ["people", "weight"])
def test_read_tables_rejects_an_unrecognized_count_column(poll, name):
    renamed = poll.rename(columns={"count": name})
    for frame in (renamed, renamed[:4].drop(columns="order")):
        with pytest.raises(QlabError, match=f"'{name}' may hold counts"):
            hsm.read_tables(frame)
    assert hsm.read_tables(renamed, count=name).counts.sum() == 879


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A,count\nx,3\ny,-1\n", "row 1, column 'count': -1 is negative"),
        ("A,count\nx,3\ny,\n", "missing"),
        ("A,count\nx,0\ny,0\n", "no respondents"),
        ("A,count\nx,0.4\ny,0.6\n", "look like proportions"),
        ("A,proportion\nx,0.4\ny,0.6\n", "no column n"),
        ("A,proportion,n\nx,0.4,9\ny,0.4,9\n", "sum to 0.8"),
        ("order,A,B\nA>C,x,x\n", "Unknown variable 'C'"),
        ("order,A,B\nA>A,x,x\n", "twice"),
        ("order,A,B\nA>B,x,x\nA,y,y\n", "does not name 'B'"),
        ("A,B\nx,x\ny,x\n", "'B' has only one level"),
        ("A\n" + "".join(f"r{n}\n" for n in range(31)), "31 levels"),
        (",".join("ABCDEFGHIJKLMOP") + "\n" + "x," * 14 + "x\n" + "y," * 14 + "y", "32,768 cells"),
        ("order,A\nA,y\n,x\n", "is empty"),
        ("A,B,count\nx,x,3\ny,y,4\nTotal,,9\n", "row 2.*row of totals"),
        ("A,frequency\nx,1\ny,4\nx,2\n", "'frequency' may not hold counts"),
        ("low,B\nx,x\ny,y\n", "rename 'low'"),
    ],
)
def test_read_tables_rejects_invalid_tables(text, message):
    with pytest.raises(QlabError, match=message):
        read_csv_text(text)
