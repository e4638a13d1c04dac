"""An ambiguous file raises an error, and the option that it advises gives the right result."""

import numpy as np
import pandas as pd
import pytest

from qlab import QlabError, hsm, qgcn, qsvd, wave

PAIRS = [("yes", "yes")] * 5 + [("yes", "no"), ("no", "yes"), ("no", "yes"), ("no", "no")]
# Both orders' counts of `PAIRS`, with the first question asked as the slower axis.
COUNTS = [1, 2, 1, 5, 1, 1, 2, 5]
NODES = "id,label\n" + "".join(f"{index},{'ab'[index % 2]}\n" for index in range(8))


def join_lines(header, rows):
    return "\n".join([header, *rows])


def make_split_ballot(header, first_template, second_template):
    return join_lines(
        header,
        [
            template.format(*pair)
            for template in (first_template, second_template)
            for pair in PAIRS
        ],
    )


def read_shape(path, **options):
    return qsvd.read_matrix(path, **options).shape


def read_counts(path, **options):
    return hsm.read_tables(path, **options).counts.tolist()


def read_texts(path, **options):
    return wave.read_texts(path, **options).texts


def read_label_initials(path, **options):
    return "".join(label[0] for label in wave.read_texts(path, **options).labels)


def read_classes(path, **options):
    return qgcn.read_graph(path, **options).classes.tolist()


def read_total_weight(path, **options):
    path.with_name("nodes.csv").write_text(NODES)
    return qgcn.read_graph(path.with_name("nodes.csv"), path, **options).adjacency.sum() / 2


CODES = [
    f"{code},{index % 3},{index % 4 + 1}"
    for index, code in enumerate([412, 305, 509, 388, 471, 350])
]
YEARS = [f"s{index},{index % 3},{index % 4 + 1},{1990 + index % 2}" for index in range(6)]
SHUFFLED = [f"{index % 3},{index % 4 + 1},{index % 5},{3 * index % 8 + 1}" for index in range(8)]
POSTCODES = [f"{index % 3},{10115 + 7919 * index % 80000},{index % 4 + 1}" for index in range(12)]
VISITS = [f"{index // 2 + 1},{index % 3},{index % 4 + 1}" for index in range(8)]
COORDINATES = join_lines(
    "id,x,y,kind", [f"{index},{index},{index % 3},{'ab'[index % 2]}" for index in range(12)]
)
TWO_LABELS = join_lines(
    "id,x,class,topic",
    [f"{index},{index},{'ab'[index % 2]},{'uv'[index > 5]}" for index in range(12)],
)
NESTED_ROWS = "A,B,n\nno,no,1\n,yes,2\nyes,no,3\n,yes,4"
REVIEWS = "text,label\ngood one,2\nbad one,1\nfine one,2"
ORDERS = "A,B,order,sequence\nx,x,A>B,B>A\ny,y,A>B,B>A"


@pytest.mark.parametrize(
    ("read", "text", "options", "advised_options", "expected"),
    [
        (read_shape, join_lines("tag,a,b", CODES), {}, {"row_labels": True}, (6, 2)),
        (read_shape, join_lines("tag,a,b", CODES), {}, {"row_labels": False}, (6, 3)),
        (read_shape, join_lines("site,a,b,Year", YEARS), {}, {"exclude": "Year"}, (6, 2)),
        (
            read_shape,
            join_lines("site,a,b,Year", YEARS),
            {},
            {"columns": ["a", "b", "Year"]},
            (6, 3),
        ),
        (read_shape, join_lines("a,b,c,Proband", SHUFFLED), {}, {"exclude": "Proband"}, (8, 3)),
        (read_shape, join_lines("a,PLZ,b", POSTCODES), {}, {"exclude": "PLZ"}, (12, 2)),
        (read_shape, join_lines("Tier,a,b", VISITS), {}, {"row_labels": True}, (8, 2)),
        (read_shape, "site,a,b\nx,1,2\ny,3,4\nMean,2,3", {}, {"totals": True}, (2, 2)),
        (read_counts, "A\n1\n2\n2\n7\n8", {}, {"missing": [7, 8]}, [1, 2]),
        (
            read_counts,
            make_split_ballot("rand_1,A,B", "x,{},{}", "y,{},{}"),
            {},
            {"forms": "x=A>B;y=B>A"},
            COUNTS,
        ),
        (read_shape, "site,a,b\nx,1,2\ny,3,4\nTotal,9,9", {}, {"totals": True}, (2, 2)),
        (read_shape, "site,a,b\nx,1,2\ny,3,4\nTotal,9,9", {}, {"totals": False}, (3, 2)),
        (read_counts, "A;count\nx;4.899\ny;1.447", {}, {"decimal": ","}, [4899, 1447]),
        (read_counts, "A,count\nx,4.899\ny,1.447", {}, {"decimal": "."}, [4.899, 1.447]),
        (read_counts, "A\n1\n2\n2\n99\nNA", {}, {"missing": ["99", "NA"]}, [1, 2]),
        (read_counts, "A\n1\n2\n2\n99", {}, {"missing": []}, [1, 2, 1]),
        (
            read_counts,
            make_split_ballot("Version,A,B", "x,{},{}", "y,{},{}"),
            {},
            {"forms": "x=A>B;y=B>A"},
            COUNTS,
        ),
        (
            read_counts,
            make_split_ballot("Version,A,B", "x,{},{}", "y,{},{}"),
            {},
            {"exclude": "Version"},
            [2, 4, 2, 10],
        ),
        (
            read_counts,
            make_split_ballot("order,A,B", "1,{},{}", "2,{},{}"),
            {},
            {"forms": {1: "A>B", 2: ["B", "A"]}},
            COUNTS,
        ),
        (
            read_counts,
            make_split_ballot("A_1,B_1,B_2,A_2", "{},{},,", ",,{1},{0}"),
            {},
            {"forms": "1=A_1>B_1;2=B_2>A_2"},
            COUNTS,
        ),
        (
            read_counts,
            make_split_ballot("Q1,Q2,Q3,Q4", "{},{},,", ",,{1},{0}"),
            {},
            {"forms": "1=A:Q1>B:Q2;2=B:Q3>A:Q4"},
            COUNTS,
        ),
        (
            read_counts,
            make_split_ballot("Q1,Q2,Q3,Q4", "{},{},,", ",,{},{}"),
            {},
            {"variables": ["Q1", "Q2", "Q3", "Q4"]},
            COUNTS[:4] * 2,
        ),
        (read_counts, NESTED_ROWS, {}, {"fill_down": True}, [1, 2, 3, 4]),
        (
            read_counts,
            NESTED_ROWS.replace(",yes,4", ",no,4"),
            {},
            {"fill_down": False},
            [4, 2, 1, 0, 3, 0],
        ),
        (read_counts, ORDERS, {}, {"order": "order"}, [1, 0, 0, 1]),
        (read_counts, "A,B,mood\nx,x,ok\ny,y,ok", {}, {"exclude": "mood"}, [1, 0, 0, 1]),
        (read_counts, "x,u\ny,v\nx,v\ny,u\nx,u", {}, {"header": False}, [2, 1, 1, 1]),
        (
            read_texts,
            "review,comment\na b,c d\ne f,g h",
            {},
            {"text_column": "comment"},
            ["c d", "g h"],
        ),
        (
            read_texts,
            "It is quite good\nIt is bad",
            {},
            {"header": False},
            ["It is quite good", "It is bad"],
        ),
        (
            read_label_initials,
            REVIEWS,
            {"label_column": "label"},
            {"label_names": "1=negative,2=positive"},
            "pnp",
        ),
        (read_classes, COORDINATES, {}, {"label_column": "kind"}, ["a", "b"]),
        (read_classes, TWO_LABELS, {}, {"label_column": "topic"}, ["u", "v"]),
        (read_total_weight, "0 1 5\n1 2 7", {}, {"weight_column": "3"}, 12),
        (read_total_weight, "0 1 5\n1 2 7", {}, {"edge_exclude": "3"}, 2),
        (
            read_total_weight,
            "a,b,w\n0,1,2\n1,2,3",
            {"target_column": "w"},
            {"source_column": "a"},
            2,
        ),
    ],
)
def test_reader_succeeds_with_the_advised_option(
    tmp_path, read, text, options, advised_options, expected
):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(
        QlabError,
        match=rf"[Ss]et [^.]*\b{next(iter(advised_options))}\b|or {next(iter(advised_options))}",
    ):
        read(tmp_path / "a.csv", **options)
    assert read(tmp_path / "a.csv", **options, **advised_options) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text",
    [
        make_split_ballot("FL_3_DO,A,B", "intro|A|B,{},{}", "intro|B|A,{},{}"),
        make_split_ballot("shown as,A,B", "A -> B,{},{}", "b -> a,{},{}"),
        make_split_ballot("A,B,A_pos,B_pos", "{},{},1,2", "{},{},2,1"),
        make_split_ballot("A,B,Block_DO_A,Block_DO_B", "{},{},1,2", "{},{},2,1"),
        make_split_ballot("order,A,B", "A>B,{},{}", "B>A,{},{}")
        + "\nA>B,,no\nB>A,-9,no\nA>B,Inapplicable,NA",
        make_split_ballot("order,A,B", "A>B,{},{}", "B>A,{},{}").replace("B>A,no", "B>A, NO"),
        make_split_ballot("order,A,B", "A>B,{},{}", "B>A,{},{}")
        + "\nA>B,.s: Skipped on Web,no\n\nSource: a poll",
        make_split_ballot("order,A,B", "A>B,{},{}", "B>A,{},{}")
        + "\nA>B,no,-8. Don't know\nB>A,9. Refused,no",
    ],
)
def test_read_tables_reads_split_ballots_exported_by_survey_tools(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert read_counts(tmp_path / "a.csv") == COUNTS


def test_read_tables_keeps_none_and_scale_endpoints_as_levels():
    for answers in (["None", "Some"], [-1, 1], [-2, -1, 0, 1, 2], [1, 2, 3, 4, 5, 6, 7, 8, 9]):
        assert len(hsm.read_tables(pd.DataFrame({"A": answers})).counts) == len(answers)


def test_read_tables_drops_rare_blanks_and_reads_frequent_blanks_as_an_order():
    complete_rows = [*PAIRS] * 2
    for blank_count, order_count in ((1, 1), (10, 2)):
        frame = pd.DataFrame([*complete_rows, *[("yes", np.nan)] * blank_count], columns=["A", "B"])
        actual = hsm.read_tables(frame)
        assert (len(actual.orders), actual.account.rows_used) == (
            order_count,
            18 + blank_count * (order_count - 1),
        )


def test_read_texts_rejects_two_classes_as_stars(tmp_path):
    (tmp_path / "a.csv").write_text(REVIEWS)
    with pytest.raises(QlabError, match="label_names"):
        read_label_initials(tmp_path / "a.csv", stars_column="label")


def test_read_texts_parses_star_ratings():
    ratings = ["5.0 out of 5 stars", "1 star", "4/5", "★★☆☆☆"]
    assert read_label_initials(pd.DataFrame({"text": ["a"] * 4, "rating": ratings})) == "pnpn"


def test_read_texts_ignores_scores_that_are_not_stars():
    for scores in ([0.77, 0.99], ["8/10", "2/10"]):
        assert not wave.read_texts(pd.DataFrame({"text": ["a", "b"], "score": scores})).labels.any()


def test_read_matrix_keeps_all_columns_if_all_are_increasing():
    increasing = pd.DataFrame([[3 * row + 1, 3 * row + 2, 3 * row + 3] for row in range(9)])
    assert qsvd.read_matrix(increasing.add_prefix("x")).shape == (9, 3)


@pytest.mark.parametrize("column_name", ["label_code", "y", "class"])
def test_read_graph_excludes_recoded_labels_from_features(column_name):
    nodes = pd.DataFrame({"label": [*"ab" * 6], "size": range(12), column_name: [0, 1] * 6})
    graph = qgcn.read_graph(nodes, label_column="label")
    assert graph.account.columns["features"] == ["size"]
