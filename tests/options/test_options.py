"""Counts, axes and config files."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from atomicbench import Sweep, UsageError, units
from atomicbench.options.backends import Build, find_backends
from atomicbench.options.config import read_config
from atomicbench.options.settings import Output
from atomicbench.options.sweep import backends_of


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *(("1e9", 10**9), ("2.5e6", 2_500_000), ("1_000_000", 10**6), ("2^30", 2**30)),
        *(("10M", 10**7), ("10m", 10**7), ("1.2E9", 1_200_000_000), (" 5e9 ", 5 * 10**9)),
        *((1e9, 10**9), ("999999999999999", 10**15 - 1), ("1.1k", 1100)),
    ],
)
def test_counts(written, meant):
    assert Sweep(n=written).n == (meant,)


@pytest.mark.parametrize(
    "written", ["1.5", "0", "-1", "nan", "inf", "1e400", "", "1,", "9^999", True, []]
)
def test_bad_counts(written):
    with pytest.raises(UsageError, match=r"^--n: .*; "):
        Sweep(n=written)


def test_a_comma_always_separates():
    with pytest.raises(UsageError, match=r"write 1e6$"):
        Sweep(n="1,000,000")
    assert Sweep(block_size="128,256").block_size == (128, 256)


def test_axes():
    sweep = Sweep(
        block_size="32..1024,96,64",
        types="int, Double,unsigned long long",
        array_size="10,1k,64mib,l2,4KiB..16KiB",
        threads=["1,2", "ALL"],
    )
    assert sweep.block_size == (32, 64, 128, 256, 512, 1024, 96)
    assert sweep.types == ("int32", "float64", "uint64")
    assert sweep.c_types == ("unsigned long long",)
    assert sweep.array_size == (10, 1000, "64MiB", "L2", "4KiB", "8KiB", "16KiB")
    assert sweep.threads == (1, 2, "all")
    assert replace(sweep) == sweep


@given(st.integers(1, 10**15))
def test_a_printed_count_reads_back(number):
    assert Sweep(n=units.count(number)).n == (number,)


@given(st.integers(1, 2**20), st.integers(0, 2**20))
def test_a_range_doubles_within_its_ends(low, more):
    sizes = Sweep(block_size=f"{low}..{low + more}").block_size
    assert sizes == tuple(low << power for power in range(len(sizes)))
    assert sizes[-1] <= low + more < 2 * sizes[-1]


ANYTHING = st.recursive(
    st.text("0123456789e.,^-_%kMiBsL \0") | st.text() | st.floats() | st.integers() | st.booleans(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=1)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("name", [name for name in vars(Sweep()) if name != "backend"])
@given(ANYTHING)
def test_any_value_is_taken_or_refused_by_name(name, value):
    try:
        sweep = Sweep(**{name: value})
    except UsageError as error:
        assert str(error).startswith("--")
    else:
        assert replace(sweep) == sweep


def load(path):
    return Sweep(**read_config(path, (Sweep, Output)))


CLEAN = 'n = 1e9\nblock_size = [64]\ntypes = ["int32"]\nbackends = ["cxx", "numba"]\n'


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.upper().encode(),
        CLEAN.replace("_", "-").encode(),
        b'n = "1G"\nblock_size = 64\ntypes = "int"\nbackends = "cxx,numba"',
    ],
)
def test_a_config_as_people_save_it(tmp_path, saved):
    (tmp_path / "c.toml").write_bytes(saved)
    wanted = Sweep(n=10**9, block_size=64, types="int32", backends="cxx,numba")
    assert load(tmp_path / "c.toml") == wanted


@given(
    st.lists(st.integers(1, 10**15), min_size=1, unique=True),
    st.text("abc _-é", min_size=1).filter(str.strip),
)
def test_a_config_means_what_the_flags_mean(tmp_path_factory, counts, label):
    path = tmp_path_factory.getbasetemp() / "property.toml"
    path.write_text(f"n = {counts}\nlabel = {json.dumps(label)}")
    assert load(path) == Sweep(n=",".join(map(str, counts)), label=label)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("blocksize = 3", "unknown key 'blocksize'; did you mean block_size"),
        ("n = true", "--n: True is no whole number"),
        ("block-size = 1\nblock_size = 2", "set twice"),
        ("types = [int32]", "not TOML.*line 1"),
        ("seed = 1\nn =\xa05", r"line 2.*which is 'n =\\xa05'"),
        ('backend = "cxx"', "did you mean backends"),
        ("[backend.a]\ninclud = '.'", "backend.a.*did you mean include"),
        ("threshold = 0.5", "with its sign"),
        ('pattern = "randon"', "'randon'.*did you mean random"),
        ("#" * 2**21, "over the limit of 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_configs(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        load(tmp_path / "c.toml")


def test_backend_tables_with_paths_beside_the_config(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    (tmp_path / "adapter.hpp").touch()
    tables = (f'[backend.{n}]\nfile = "adapter.hpp"\ninclude = "{n}"\n' for n in ("old", "new"))
    (tmp_path / "c.toml").write_text('define = "A=1,2"\n' + "".join(tables) + 'flags = "-O1 -g"')
    old, new = backends_of(replace(load(tmp_path / "c.toml"), backends="old,NEW"), "cpu", [])
    assert (old.label, new.label, new.path) == ("old", "new", tmp_path / "adapter.hpp")
    assert old.build.arguments == [f"-I{tmp_path / 'old'}", "-DA=1,2"]
    assert new.build.arguments == [f"-I{tmp_path / 'new'}", "-DA=1,2", "-O1", "-g"]


def test_labels_are_told_apart(tmp_path):
    files = [tmp_path / folder / "src/mine.hpp" for folder in ("v1", "v2")]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    backends = find_backends(["cxx", "cxx", *map(str, files)], "cpu", Build(), {})
    assert [b.label for b in backends] == ["cxx", "cxx (2)", "v1/src/mine.hpp", "v2/src/mine.hpp"]


@pytest.mark.parametrize("name", ["uint128", "__int128", "complex64", "cuFloatComplex", complex])
def test_wide_and_complex_types_are_said_to_be_unsupported(name):
    with pytest.raises(UsageError, match="128-bit and complex types are not supported"):
        Sweep(types=name)


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "[[ {} ]]", "a = {{ b = 1, {} = 1 }}"])
@pytest.mark.parametrize("part", ["a.", '"a\\"" . ', "'a'."])
def test_a_deeply_dotted_key_is_refused_before_it_is_parsed(tmp_path, form, part):
    (tmp_path / "deep.toml").write_text("seed = 1\n" + form.format(part * 20_000 + "a"))
    with pytest.raises(UsageError, match="the key on line 2 has over 16 dotted parts"):
        read_config(tmp_path / "deep.toml", (Sweep, Output))


def test_dots_in_a_value_or_a_comment_are_no_key(tmp_path):
    dotted = "a." * 40
    (tmp_path / "dots.toml").write_text(f'# {dotted}\nlabel = "{dotted}"')
    assert read_config(tmp_path / "dots.toml", (Sweep, Output)) == {"label": dotted}


def test_repeated_compiler_flags_add_up(scripted):
    flags = "--flags=-O1 '-DA=b c'", "--flags=-g"
    done = scripted()("--types", "int32", "--ops", "add", *flags, "--format", "json")
    assert done.json["options"]["flags"] == ["-O1", "-DA=b c", "-g"]
    assert "--flags: cannot split" in scripted()("--flags='").refusal()
