from datetime import datetime, timezone

import duckdb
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


def test_documented_example_runs(broker, batch):
    with runnel.Producer(broker).writer("copy", partitions=2) as writer:
        exec(
            documented("polars.DataFrame"),
            {"reader": runnel.Consumer(broker).reader("t"), "writer": writer},
        )
    assert len(stored(broker, "copy")) == 13
