import ctypes
from datetime import datetime, timezone

import duckdb
import numpy
import pandas
import polars
import pyarrow
import pytest
import runnel
from support import documented, stored

LIBRARIES = {
    "batch": lambda batch: batch,
    "pyarrow": pyarrow.table,
    "polars": polars.DataFrame,
    "pandas": pandas.DataFrame.from_arrow,
    "duckdb": lambda batch: duckdb.from_arrow(batch).order('partition, "offset"'),
}


def whole(broker, topic):
    with runnel.Consumer(broker).reader(topic, until="current_end") as reader:
        return sorted(
            (r.partition, r.offset, r.key, r.value, r.headers, r.timestamp_ns) for r in reader
        )


def write(broker, table, topic="copy"):
    with runnel.Producer(broker).writer(topic, partitions=2) as writer:
        writer.write_table(table)


@pytest.fixture
def batch(broker):
    """It outlives its reader."""
    with runnel.Producer(broker).writer("t", partitions=2, flush_interval=60) as writer:
        for number in range(20):
            headers = [("n", "long enough for a view " * number), ("none", None)] * (number % 3)
            value = [None, b"", b"\xff" * 7 * number][number % 3]
            key = [b"", None, f"key {number}"][number % 3]
            writer.write(value, key=key, headers=headers, timestamp_ns=number * 1000, partition=1)
    with runnel.Consumer(broker).reader("t") as reader:
        return reader.poll()


def test_batch_is_a_table_with_all_that_its_records_have(batch):
    table = pyarrow.table(batch)
    table.validate(full=True)
    assert table.to_pylist() == [
        {
            "topic": "t",
            "partition": 1,
            "offset": record.offset,
            "timestamp": pandas.Timestamp(record.timestamp_ns, tz="UTC"),
            "key": record.key,
            "value": record.value,
            "headers": [{"name": name, "value": value} for name, value in record.headers],
        }
        for record in batch
    ]
    assert len(table) == 20


@pytest.mark.parametrize("library", LIBRARIES)
def test_table_of_each_library_is_written_back_the_same(broker, batch, library):
    write(broker, LIBRARIES[library](batch))
    assert whole(broker, "copy") == whole(broker, "t")


def test_empty_batch_is_an_empty_table(broker):
    runnel.Admin(broker).create_topic("empty")
    nothing = runnel.Consumer(broker).reader("empty").poll(0)
    assert [len(LIBRARIES[name](nothing)) for name in LIBRARIES] == [0] * len(LIBRARIES)


def test_slices_chunks_dictionaries_and_maps(broker, batch):
    table = pyarrow.table(batch)
    write(broker, pyarrow.concat_tables([table.slice(0, 11), table.slice(11)]))
    assert whole(broker, "copy") == whole(broker, "t")
    pairs = pyarrow.map_(pyarrow.string(), pyarrow.string())
    columns = {
        "value": pyarrow.array([b"ab", b"cd"], pyarrow.binary(2)),
        "key": pyarrow.array(["k", "l"]).dictionary_encode(),
        "headers": pyarrow.array([[("a", "1")], [("b", None)]], pairs),
        "timestamp": pyarrow.array([1, 2], pyarrow.timestamp("s", "Europe/Paris")),
        "partition": pyarrow.array([0, 1], pyarrow.uint8()),
    }
    write(broker, pyarrow.table(columns).slice(1), "other")
    assert whole(broker, "other") == [(1, 0, b"l", b"cd", ((b"b", None),), 2 * 10**9)]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"value": ["a"], "price": [1]}, "'price' has no place"),
        ({"key": ["a"]}, "needs a column 'value'"),
        ({"value": [1.5]}, "'value' must hold binary or text"),
        ({"value": ["a", None]}, "row 1 has no value"),
        ({"value": ["a"], "timestamp": [datetime(2026, 3, 1)]}, "with a time zone"),
        (
            {"value": ["a"], "timestamp": [datetime(9000, 1, 1, tzinfo=timezone.utc)]},
            "between the years",
        ),
        ({"value": ["a", "b"], "partition": [0, 2]}, "partition 2"),
        ({"value": ["a"], "headers": [[{"v": "1", "name": "n"}]]}, "a name and a value"),
    ],
)
def test_bad_table_is_refused_whole(broker, columns, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        write(broker, pyarrow.table(columns))
    assert stored(broker, "copy") == []


def rows_with_nulls(*is_null):
    """A null row of a struct array still has a key and a value under it."""
    fields = [pyarrow.array(map(str, range(len(is_null))))] * 2
    return pyarrow.StructArray.from_arrays(fields, ["key", "value"], mask=pyarrow.array(is_null))


def from_numbers(kind, length, numbers, data):
    buffers = [None, *map(pyarrow.py_buffer, [numpy.array(numbers, "int32"), data])]
    return pyarrow.Array.from_buffers(kind, length, buffers)


def encoded(indices, values):
    return pyarrow.DictionaryArray.from_arrays(indices, values, safe=False)


def with_headers(bounds, **options):
    pairs = pyarrow.StructArray.from_arrays([["n", "m"], ["1", "2"]], ["name", "value"], **options)
    return pyarrow.table(
        {"value": ["a", "b"], "headers": pyarrow.ListArray.from_arrays(bounds, pairs)}
    )


MALFORMED = {
    "row 1 is null": lambda: pyarrow.chunked_array([rows_with_nulls(False, True)]),
    "row 2 is null": lambda: pyarrow.chunked_array(
        [rows_with_nulls(False), rows_with_nulls(True, False, True).slice(1)]
    ),
    "row 0 is null": lambda: polars.Series([None, {"key": "k", "value": "v"}]),
    "two columns 'value'": lambda: pyarrow.table([["a"], ["b"]], ["value", "value"]),
    "column 1 has no name": lambda: pyarrow.table({"value": ["a"], "": ["b"]}),
    "outside its dictionary": lambda: pyarrow.table({"value": encoded([0, 2], ["a", "b"])}),
    "an index lies outside": lambda: pyarrow.table({"value": ["a"], "key": encoded([-1], ["k"])}),
    "row 1 has no value": lambda: pyarrow.table({"value": encoded([0, 1], ["a", None])}),
    "'value' is malformed: its offsets": lambda: pyarrow.table(
        {"value": from_numbers(pyarrow.binary(), 2, [0, 9, 2], b"ab")}
    ),
    "'headers' is malformed: its offsets": lambda: with_headers([0, 5, 2]),
    "a header has no name": lambda: with_headers([0, 1, 2], mask=pyarrow.array([False, True])),
    "'value' is malformed: a view": lambda: pyarrow.table(
        {"value": from_numbers(pyarrow.binary_view(), 1, [20, 0, 0, 5], bytes(20))}
    ),
    "a view lies outside": lambda: pyarrow.table(
        {"value": from_numbers(pyarrow.binary_view(), 1, [20, 0, 1, 0], bytes(20))}
    ),
}


@pytest.mark.parametrize("cause", MALFORMED)
def test_null_rows_and_malformed_arrays_are_refused_whole(broker, cause):
    with pytest.raises(runnel.InvalidArgumentError, match=cause):
        write(broker, MALFORMED[cause]())
    assert stored(broker, "copy") == []


def test_null_rows_outside_a_slice_do_not_count(broker):
    rows = rows_with_nulls(*[True] * 9, False, False, True)
    write(broker, pyarrow.chunked_array([rows.slice(9, 2)]))
    assert sorted(stored(broker, "copy")) == [b"10", b"9"]


def test_any_column_may_be_a_dictionary_and_a_maps_fields_may_have_any_names(broker):
    text = pyarrow.string()
    odd = pyarrow.map_(pyarrow.field("value", text, nullable=False), pyarrow.field("key", text))
    columns = {
        "value": encoded([1, 0], ["a", None]),
        "key": pyarrow.array([b"", b""], pyarrow.binary(0)),
        "headers": encoded([0, None], pyarrow.array([[("n", "1")]], odd)),
        "timestamp": encoded([1, 0], pyarrow.array([5, 7], pyarrow.timestamp("ns", "UTC"))),
        "partition": encoded([0, 0], [1]),
    }
    write(broker, pyarrow.table(columns))
    assert whole(broker, "copy") == [
        (1, 0, b"", None, ((b"n", b"1"),), 7),
        (1, 1, b"", b"a", (), 5),
    ]


def test_column_whose_name_is_null_is_refused(broker):
    """Arrow's C interface allows that, though pyarrow never does it."""
    words = ctypes.POINTER(ctypes.c_void_p)
    step = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, words)
    capsule = pyarrow.table({"value": ["a"]}).__arrow_c_stream__()
    unwrap = ctypes.PYFUNCTYPE(words, ctypes.py_object, ctypes.c_char_p)
    stream = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"arrow_array_stream")
    get_schema = step(stream[0])

    @step
    def get_nameless_schema(source, schema):
        status = get_schema(source, schema)
        children = ctypes.cast(schema[5], words)
        ctypes.cast(children[0], words)[1] = None
        return status

    class Table:
        def __arrow_c_stream__(self):
            return capsule

    stream[0] = ctypes.cast(get_nameless_schema, ctypes.c_void_p)
    with pytest.raises(runnel.InvalidArgumentError, match="column 0 has no name"):
        write(broker, Table())


def test_batch_with_masked_elements_or_offsets_for_no_keys_is_refused(broker):
    with runnel.Producer(broker).writer("t") as writer:
        with pytest.raises(runnel.InvalidArgumentError, match="masked elements"):
            writer.write_batch(numpy.ma.masked_equal([1, 2], 2))
        with pytest.raises(runnel.InvalidArgumentError, match="needs keys"):
            writer.write_batch(numpy.ones(2), key_offsets=numpy.arange(3))
        writer.write_batch(numpy.ma.masked_equal([1, 2], 3))
    assert len(stored(broker, "t")) == 2


def test_documented_example_runs(broker, batch):
    with runnel.Producer(broker).writer("copy", partitions=2) as writer:
        exec(
            documented("polars.DataFrame"),
            {"reader": runnel.Consumer(broker).reader("t"), "writer": writer},
        )
    assert len(stored(broker, "copy")) == 13
