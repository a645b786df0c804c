#include "python/src/arrow.h"
#include "python/src/bindings.h"
#include "python/src/mailbox.h"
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
  Class<Records>{module, "Batch"}
      .def("__len__", &Records::size)
      .def("__iter__",
           [](const Records& records) {
             nb::list all;
             for (const RecordView& record : records) all.append(make_record(record));
             return nb::iter(all);
           })
      .def("__arrow_c_schema__", [](const Records&) { return arrow_schema(); })
      .def(
          "__arrow_c_stream__",
          [](const Records& records, nb::handle) { return arrow_stream(records); },
          "requested_schema"_a = nb::none())
      .def(
          "__arrow_c_array__",
          [](const Records& records, nb::handle) {
            return nb::make_tuple(arrow_schema(), arrow_array(records));
          },
          "requested_schema"_a = nb::none())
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

using PartitionList = std::vector<std::pair<std::string, std::uint32_t>>;

PartitionList list_of(const std::vector<PartitionName>& names) {
  PartitionList list;
  for (const PartitionName& name : names) list.emplace_back(name.topic, name.index);
  return list;
}

/// Runs `read` again after each change of the assignment, once the reader's hook has had that.
template <class Read>
auto with_hook(const Reader& self, const Read& read) {
  while (true) {
    try {
      return read();
    } catch (const AssignmentNews& news) {
      nb::find(self).attr("_on_assignment")(list_of(news.change.gained), list_of(news.change.lost));
    }
  }
}

/// None if it would have to wait, which leaves `reader` as it is.
nb::object ready_record(const Reader::Turn& reader) {
  if (reader->wait_for_record(0ns)) return make_record(reader->read_record());
  if (reader->ended()) throw nb::stop_iteration();
  return nb::none();
}

// Ctrl-C must not come between taking a record and handing it over, or it would count as read.
nb::object next_record(const Reader& self) {
  return with_hook(self, [&] {
    while (true) {
      Reader::Turn reader = self.take_turn();
      if (nb::object record = ready_record(reader); !record.is_none()) return record;
      await_record(std::move(reader), wait_slice);
    }
  });
}

Records poll_records(const Reader& self, nb::handle time, std::size_t max_records) {
  const Instant deadline = deadline_after(timeout_of(time));
  return with_hook(self, [&] {
    while (true) {
      Reader::Turn reader = self.take_turn();
      Records records = reader->poll(0ns, max_records);
      const Duration left = deadline - std::chrono::steady_clock::now();
      if (!records.empty() || reader->ended() || left <= 0s) return records;
      await_record(std::move(reader), std::min(left, wait_slice));
    }
  });
}

/// A record's place, with a name of its own.
struct AckedPlace {
  explicit AckedPlace(nb::handle record)
      : topic{nb::cast<std::string>(record.attr("topic"))},
        partition{nb::cast<std::uint32_t>(record.attr("partition"))},
        offset{nb::cast<Offset>(record.attr("offset"))} {}

  [[nodiscard]] RecordView view() const {
    return {.topic = topic, .partition = partition, .offset = offset};
  }

  std::string topic;
  std::uint32_t partition;
  Offset offset;
};

void ack_records(const Reader& self, nb::handle record, nb::handle time) {
  const Duration timeout = timeout_of(time);
  if (record.is_none())
    return self.in_turn([timeout](StreamReader& reader) { reader.ack(timeout); });
  self.in_turn([place = AckedPlace{record}, timeout](StreamReader& reader) {
    reader.ack(place.view(), timeout);
  });
}

void begin_ack(const Reader& self, const Mailbox& mailbox, std::uint64_t ticket,
               nb::handle record) {
  if (record.is_none()) return self.take_turn()->ack_async(nullptr, mailbox.on_done(ticket));
  const AckedPlace place{record};
  const RecordView view = place.view();
  self.take_turn()->ack_async(&view, mailbox.on_done(ticket));
}

void bind_reader(nb::module_& module) {
  closing_class<StreamReader>(module, "Reader", nb::dynamic_attr())
      .def("_next_if_ready",
           [](const Reader& self) {
             return with_hook(self, [&] { return ready_record(self.take_turn()); });
           })
      .def("_begin_ack", begin_ack, "mailbox"_a, "ticket"_a, "record"_a.none())
      .def("__iter__", [](const nb::object& self) { return self; })
      .def("__next__", next_record)
      .def("poll", poll_records, "timeout"_a = nb::none(), "max_records"_a = default_poll_records)
      .def_prop_ro("ended", [](const Reader& self) { return self.take_turn()->ended(); })
      .def_prop_ro("caught_up",
                   [](const Reader& self) { return self.take_turn()->has_caught_up(); })
      .def_prop_ro("assignment",
                   [](const Reader& self) { return list_of(self.take_turn()->assignment()); })
      .def("ack", ack_records, "record"_a = nb::none(), "timeout"_a = nb::none())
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

nb::object open_reader(const Handle<Consumer>& self, const nb::args& topics,
                       const nb::kwargs& keywords) {
  std::vector<std::string> names;
  if (!nb::try_cast(topics, names)) throw nb::type_error("each topic must be a str");
  nb::object reader = nb::cast(
      Reader{interruptibly([consumer = self.share(), names, options = reader_options_of(keywords)] {
               return consumer->open_topics(names, options);
             }),
             self.kept()});
  reader.attr("_on_assignment") = keywords.attr("get")("on_assignment");
  return reader;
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
