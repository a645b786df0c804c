#include "python/src/bindings.h"
#include "python/src/record.h"

namespace runnel::python {
namespace {

using namespace nb::literals;
using Reader = Handle<StreamReader>;
using Partition = std::optional<std::uint32_t>;

/// A new bytes object, which `fill` sets without the GIL.
template <class Fill>
nb::object filled(std::size_t size, const Fill& fill) {
  nb::object bytes = nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  if (!bytes) throw nb::python_error{};
  char* const start = PyBytes_AS_STRING(bytes.ptr());
  without_gil([&] { return fill(start), true; });
  return bytes;
}

nb::object as_integers(const nb::object& bytes) {
  return nb::steal(PyMemoryView_FromObject(bytes.ptr())).attr("cast")("q");
}

template <class Figure>
auto integer_column(Figure figure) {
  return [figure](const Records& records) {
    return as_integers(filled(records.size() * sizeof(std::int64_t), [&](char* at) {
      for (const RecordView& record : records)
        at = format::store(at, static_cast<std::int64_t>(figure(record)));
    }));
  };
}

template <class Field>
auto bytes_column(Field field) {
  return [field](const Records& records) {
    std::uint64_t total = 0;
    const nb::object bounds = filled((records.size() + 1) * sizeof total, [&](char* at) {
      at = format::store(at, total);
      for (const RecordView& record : records)
        at = format::store(at, total += field(record).size());
    });
    const nb::object bytes = filled(total, [&](char* at) {
      for (const RecordView& record : records) at = format::store_text(at, field(record));
    });
    return nb::make_tuple(bytes, as_integers(bounds));
  };
}

void bind_batch(nb::module_& module) {
  nb::class_<Records>{module, "Batch"}
      .def("__len__", &Records::size)
      .def("__iter__",
           [](const Records& records) {
             nb::list all;
             for (const RecordView& record : records) all.append(make_record(record));
             return nb::iter(all);
           })
      .def("values", bytes_column([](const RecordView& record) { return record.value; }))
      .def("keys", bytes_column([](const RecordView& record) { return record.key.value_or(""); }))
      .def("tombstones",
           integer_column([](const RecordView& record) { return record.is_tombstone(); }))
      .def("offsets", integer_column([](const RecordView& record) { return record.offset; }))
      .def("partitions", integer_column([](const RecordView& record) { return record.partition; }))
      .def("timestamps_ns", integer_column([](const RecordView& record) {
             return record.timestamp.time_since_epoch().count();
           }));
}

/// Waits one slice for a record. The turn ends first, so that another thread or a signal handler
/// can close the reader or steer it.
void await_record(Reader::Turn reader, std::chrono::nanoseconds time) {
  without_gil([&] {
    return Reader::Turn { std::move(reader) } -> wait_for_record(time);
  });
  check_signals();
}

// Ctrl-C must not come between taking a record and handing it over, or it would count as read.
nb::object next_record(const Reader& self) {
  while (true) {
    Reader::Turn reader = self.take_turn();
    if (reader->wait_for_record(0ns)) return make_record(reader->read_record());
    if (reader->ended()) throw nb::stop_iteration();
    await_record(std::move(reader), wait_slice);
  }
}

Records poll_records(const Reader& self, std::optional<double> timeout, std::size_t max_records) {
  using Seconds = std::chrono::duration<double>;
  if (timeout && !(*timeout >= 0)) throw nb::value_error("a time-out must not be negative");
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    Reader::Turn reader = self.take_turn();
    Records records = reader->poll(0ns, max_records);
    const Seconds left =
        timeout ? Seconds{*timeout} - (std::chrono::steady_clock::now() - start) : wait_slice;
    if (!records.empty() || reader->ended() || left <= 0s) return records;
    await_record(std::move(reader),
                 duration_cast<std::chrono::nanoseconds>(std::min<Seconds>(left, wait_slice)));
  }
}

void ack_records(const Reader& self, nb::handle record) {
  if (record.is_none()) return self.in_turn([](StreamReader& reader) { reader.ack(); });
  self.in_turn([topic = nb::cast<std::string>(record.attr("topic")),
                partition = nb::cast<std::uint32_t>(record.attr("partition")),
                offset = nb::cast<Offset>(record.attr("offset"))](StreamReader& reader) {
    reader.ack(RecordView{.topic = topic, .partition = partition, .offset = offset});
  });
}

std::vector<std::pair<std::string, std::uint32_t>> assignment_of(const Reader& self) {
  std::vector<std::pair<std::string, std::uint32_t>> held;
  for (const PartitionName& name : self.take_turn()->assignment())
    held.emplace_back(name.topic, name.index);
  return held;
}

void bind_reader(nb::module_& module) {
  closing_class<StreamReader>(module, "Reader")
      .def("__iter__", [](const nb::object& self) { return self; })
      .def("__next__", next_record)
      .def("poll", poll_records, "timeout"_a = nb::none(), "max_records"_a = default_poll_records)
      .def_prop_ro("ended", [](const Reader& self) { return self.take_turn()->ended(); })
      .def_prop_ro("caught_up",
                   [](const Reader& self) { return self.take_turn()->has_caught_up(); })
      .def_prop_ro("assignment", assignment_of)
      .def("ack", ack_records, "record"_a = nb::none())
      .def("rewind", [](const Reader& self) { self.take_turn()->rewind(); })
      .def(
          "subscribe",
          [](const Reader& self, const std::string& topic, nb::handle start) {
            const auto from = start.is_none() ? std::nullopt : std::optional{place_of(start)};
            self.in_turn([=](StreamReader& reader) { reader.subscribe(topic, from); });
          },
          "topic"_a, "start"_a = nb::none())
      .def(
          "unsubscribe",
          [](const Reader& self, const std::string& topic) {
            self.in_turn([=](StreamReader& reader) { reader.unsubscribe(topic); });
          },
          "topic"_a)
      .def(
          "seek",
          [](const Reader& self, const std::string& topic, nb::handle to, Partition partition,
             bool event_time) {
            self.in_turn([=, from = place_of(to, event_time)](StreamReader& reader) {
              reader.seek(topic, from, partition);
            });
          },
          "topic"_a, "to"_a, "partition"_a = nb::none(), "event_time"_a = false)
      .def(
          "pause",
          [](const Reader& self, const std::string& topic, Partition partition) {
            self.take_turn()->pause(topic, partition);
          },
          "topic"_a, "partition"_a = nb::none())
      .def(
          "resume",
          [](const Reader& self, const std::string& topic, Partition partition) {
            self.take_turn()->resume(topic, partition);
          },
          "topic"_a, "partition"_a = nb::none())
      .def("fileno", [](const Reader& self) { return self.take_turn()->descriptor(); });
}

Reader open_reader(const Handle<Consumer>& self, const nb::args& topics,
                   const nb::kwargs& keywords) {
  std::vector<std::string> names;
  if (!nb::try_cast(topics, names)) throw nb::type_error("each topic must be a str");
  return Reader{
      interruptibly([consumer = self.share(), names, options = reader_options_of(keywords)] {
        return consumer->open_topics(names, options);
      }),
      self.kept()};
}

}  // namespace

void bind_reading(nb::module_& module) {
  bind_record(module);
  bind_batch(module);
  bind_reader(module);
  closing_class<Consumer>(module, "Consumer")
      .def("__init__", connect<Consumer>, "broker"_a = nb::none(), "options"_a)
      .def("reader", open_reader);
}

}  // namespace runnel::python
