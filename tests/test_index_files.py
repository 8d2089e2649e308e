"""Index files give the right indices, or a message that says where and why not."""

import numpy as np
import pytest

from atomicbench.errors import UsageError
from atomicbench.workload.index_file import read_indices

TABLE = np.array([[3, 7], [0, 7], [12, 7]])


def read(folder, contents, column=None, skip=None):
    if isinstance(contents, dict):
        np.savez(path := folder / "keys.npz", **contents)
    elif isinstance(contents, np.ndarray):
        np.save(path := folder / "keys.npy", contents)
    else:
        (path := folder / "keys.csv").write_bytes(
            contents.encode() if isinstance(contents, str) else contents
        )
    return read_indices(path, column, skip)


@pytest.mark.parametrize(
    ("contents", "column", "note"),
    [
        *((text, None, "") for text in ("3\n0\n12", "3\r\n0\r\n12\r\n\r\n", "3, 0, 12\n", "3 0 12")),
        *((text, None, "") for text in ("3.000e+00\n0.0\n1.2e1\n", '"3"\n"0"\n"12"\n', "3,\n0,\n12,")),
        ("3\n0\n12\n".encode("utf-16"), None, ""),
        ("\ufeff# keys\n3 # the first\n0\n12\n", None, ""),
        ("key\n3\n0\n12\n", None, "1 line of heading"),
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


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("1\n-2\n", "entry 2 is -2"),
        ("1\n2\n2.5\n", "entry 3 is 2.5"),
        ("1\nnan\n", "line 2 has 'nan'"),
        ("1\n\nx7\n", "line 3 has 'x7'"),
        ("1\n#N/A\n3\n", "line 2 has '#N/A', a spreadsheet's error"),
        ("#N/A\n3\n", "line 1 has '#N/A'"),
        ('"1,200"\n', "line 1 has '1,200', which may be"),
        ('5\n"1,200"\n7\n', "line 2 has '1,200', which may be"),
        ("1\n1,000\n", "line 2 has 2 values"),
        ("3,0\n1,0\n", "decimal commas"),
        ("1,,3\n", "line 1 has an empty cell"),
        ('key\n1\n""\n3\n', "line 3 has an empty cell"),
        ("id,key\n1,3\n2,0\n", "give --column one of id, key"),
        ("", "no indices"),
        (np.array([1, 2**40]), "entry 2 is 1099511627776"),
        (np.array(["a"]), "holds <U1"),
        (np.array([None]), "no .npy array"),
        ({"a": TABLE, "b": TABLE}, "holds the arrays a, b; pick one with --column"),
    ],
)
def test_bad_indices_are_refused_with_their_place(tmp_path, contents, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, contents)
