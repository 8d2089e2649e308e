"""Index files give the right indices, or a message that says where and why not."""

import numpy as np
import pytest

from atomicbench.errors import UsageError
from atomicbench.workload.index_file import read_indices

TABLE = np.array([[3, 7], [0, 7], [12, 7]])


def read(folder, contents, column=None, skip=None, row=None):
    if isinstance(contents, dict):
        np.savez(path := folder / "keys.npz", **contents)
    elif isinstance(contents, np.ndarray):
        np.save(path := folder / "keys.npy", contents)
    else:
        (path := folder / "keys.csv").write_bytes(
            contents.encode() if isinstance(contents, str) else contents
        )
    return read_indices(path, column, skip, row)


@pytest.mark.parametrize(
    ("contents", "column", "note"),
    [
        *((text, None, "") for text in ("3\n0\n12", "3\r\n0\r\n12\r\n\r\n", "3, 0, 12\n", "3 0 12")),
        *((text, None, "") for text in ("3.000e+00\n0.0\n1.2e1\n", '"3"\n"0"\n"12"\n', "3,\n0,\n12,")),
        ("3\n0\n12\n".encode("utf-16"), None, ""),
        ("\ufeff# keys\n3 # the first\n0\n12\n", None, "1 line of comment"),
        ("#KEYS!\n3\n#1 2,5\n0#next\n12\n", None, "2 lines of comment"),
        ('# the "keys\n3 0 12 # all of them\n', None, "1 line of comment"),
        ("key\n3\n0\n12\n", None, "the heading ends at line 1, with 'key'"),
        ("2026 keys\n-----\n3\n0\n12\n", None, "the heading ends at line 2"),
        ("shade,key\n#0a0,3\ngrey,0\n#b00,12\n", None, "column key"),
        ("#0a0,3\n#00c,0\n#b00,12\n", None, "column 1"),
        ("#,key\n1,3\n2,0\n3,12\n", "key", "column key"),
        ("order,key\n#101,3\n102,0\n# 103,5\n#104,12\n", "key", "1 line of comment"),
        *(("key,code\n3,B 2\n0,C#\n12,77\n", column, "column key") for column in ("key", "0")),
        ("3,B 2\n0,\n12,77\n", "0", "column 0"),
        ("key,tags\n3,a\n0\n12,b;c\n", "key", "column key"),
        ("name,key\nZoë,3\nJosé,0\nAl,12\n".encode("cp1252"), "key", "column key"),
        ('key,text\n3,"a\n5,b"\n0,c\n12,d\n', "key", "1 line as the rest of a quoted cell"),
        ("3\t1\n0\t2\n12\t3\n", "0", "column 0"),
        ("Keys of May, 2026\n\nid,key\n1,3\n2,0\n3,12\n", "Key", "column key"),
        ("id,key\n1,3\n2,0\n3,12\n,\n,\n", "key", "column key"),
        ("name;key\na;3\nb;0\nc;12\n", None, "column key"),
        (",0\n0,3\n1,0\n2,12\n", None, "heading"),
        ("3\n-1\n0\n12\n-1\n", None, "dropped 2 values of -1"),
        (TABLE, "0", "column 0"),
        (np.array([[3, 0], [12, -1]]), None, "row by row"),
        ({"keys": TABLE[:, 0]}, None, "the array keys"),
        ({"other": TABLE[:, 1], "keys": TABLE}, "keys:0", "the array keys"),
    ],
)  # fmt: skip
def test_files_as_people_save_them(tmp_path, contents, column, note):
    found = read(tmp_path, contents, column)
    assert found.indices.tolist() == [3, 0, 12]
    assert note in "; ".join(found.notes) if note else not found.notes


def test_a_first_line_that_may_be_pandas_header_is_pointed_out(tmp_path):
    found = read(tmp_path, "0\n3\n0\n12\n")
    assert (len(found.indices), "--skip-lines 1" in found.notes[0]) == (4, True)
    assert read(tmp_path, "0\n3\n0\n12\n", skip=1).indices.tolist() == [3, 0, 12]


def test_one_line_of_two_keys_is_no_thousands_separator(tmp_path):
    assert read(tmp_path, "300,400\n").indices.tolist() == [300, 400]


def test_a_word_in_the_chosen_column_is_no_second_heading(tmp_path):
    with pytest.raises(UsageError, match="line 2 is 'bob,unknown'"):
        read(tmp_path, "name,key\nbob,unknown\nal,5\n", "key")


@pytest.mark.parametrize(
    ("contents", "column"),
    [(TABLE.T, None), ({"edges": TABLE.T, "other": TABLE}, "edges")],
)
def test_a_row_of_an_edge_list_can_be_chosen(tmp_path, contents, column):
    assert read(tmp_path, contents, column, row=0).indices.tolist() == [3, 0, 12]
    assert read(tmp_path, contents, column, row=1).indices.tolist() == [7, 7, 7]
    with pytest.raises(UsageError, match="give --row one from 0 to 1"):
        read(tmp_path, contents, column, row=2)


def test_the_row_reaches_the_run(scripted, tmp_path):
    np.save(path := tmp_path / "edges.npy", TABLE.T)
    run = scripted()("--pattern", path, "--row", "0", "--types", "int32", "--ops", "add")
    assert "3 indices were read; an array of 2 × 3; row 0" in run.out


def test_rows_past_those_that_set_the_layout_are_read_and_judged(tmp_path):
    rows = "".join(f"#{at:x},{at}\n" for at in range(3000))
    assert read(tmp_path, f"id,key\n{rows}", "key").indices.tolist() == list(range(3000))
    with pytest.raises(UsageError, match="line 3002 is 'last,x'"):
        read(tmp_path, f"id,key\n{rows}last,x\n", "Key")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("1\n-2\n", "entry 2 is -2"),
        ("1\n2\n2.5\n", "entry 3 is 2.5"),
        ("1\nnan\n", "entry 2 is nan"),
        ("1\n\nx7\n", "line 3 is 'x7'"),
        ("1\n#N/A\n3\n", "line 2 is '#N/A'"),
        ("0x10\n0x1f\n5\n6\n", "line 1 is '0x10'"),
        ("id,key\n1,abc\n2,5\n3,6\n", "give --column"),
        ("name,key\nbob,\nal,5\n", "line 2 is 'bob,'"),
        ("5\n1.000\n", "1.000 among whole"),
        ("key\nfirst\nsecond\n", "line 1 is 'key'"),
        ("1\n2\ntotal\n", "line 3 is 'total'"),
        ("#N/A\n3\n", "line 1 is '#N/A'"),
        ('"1,200"\n', "line 1 is '.1,200.'; .* thousands"),
        ('5\n"1,200"\n7\n', "line 2 is '.1,200.'; .* thousands"),
        ("1\n1,000\n", "line 2 is '1,000'"),
        ("3,0\n1,0\n", "decimal commas"),
        ("1,,3\n", "line 1 is '1,,3'"),
        ('key\n1\n""\n3\n', "line 3 is '..'"),
        ("id,key\n1,3\n2,0\n", "give --column one of id, key"),
        ("", "no indices"),
        (np.array([1, 2**40]), "entry 2 is 1099511627776"),
        (np.array(["a"]), "holds <U1"),
        (np.array([None]), "no array of numbers"),
        ({"a": TABLE, "b": TABLE}, "holds the arrays a, b; pick one with --column"),
    ],
)
def test_bad_indices_are_refused_with_their_place(tmp_path, contents, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, contents)


def test_a_table_copied_from_markdown_with_its_fence(tmp_path):
    (tmp_path / "keys.csv").write_text("```csv\nkey,weight\n3,0.5\n7,1.5\n```\n")
    assert read_indices(tmp_path / "keys.csv", "key").indices.tolist() == [3, 7]


def test_a_header_alone_holds_no_indices(tmp_path):
    (tmp_path / "keys.csv").write_text("key,weight\n")
    with pytest.raises(UsageError, match="holds no indices"):
        read_indices(tmp_path / "keys.csv", "key")
