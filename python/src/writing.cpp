#include <list>

#include "python/src/arrow.h"
#include "python/src/bindings.h"
#include "python/src/lent_record.h"
#include "python/src/loop_publisher.h"
#include "python/src/mailbox.h"

namespace runnel::python {
namespace {

using namespace nb::literals;
using Writer = Handle<StreamWriter>;
using Atomic = Handle<AtomicWriter>;

constexpr auto full_buffer_pause = 200us;

/// Binds `method(self, leading..., record)` with the record's fields as arguments.
template <class... Leading, class Self, class Method, class... Names>
void def_with_record(Class<Self>& bound, const char* name, Method method, Names... leading_names) {
  bound.def(
      name,
      [method](const Self& self, Leading... leading, nb::handle value, nb::handle key,
               nb::handle headers, std::optional<std::int64_t> timestamp_ns,
               std::optional<std::uint32_t> partition) {
        return method(self, leading..., Lent{value, key, headers, timestamp_ns, partition}.record);
      },
      leading_names..., "value"_a.none(), nb::kw_only(), "key"_a = nb::none(),
      "headers"_a = nb::none(), "timestamp_ns"_a = nb::none(), "partition"_a = nb::none());
}

/// Writes from record(next) on, until all `count` are taken or there is no room.
template <class RecordAt>
void write_what_fits(StreamWriter& writer, std::size_t& next, std::size_t count,
                     const RecordAt& record) try {
  std::array<Record, 128> chunk;
  for (bool fits = true; fits && next < count;) {
    const std::span records = std::span{chunk}.first(std::min(chunk.size(), count - next));
    for (std::size_t index = 0; index < records.size(); ++index)
      records[index] = record(next + index);
    const std::size_t taken = writer.try_write_records(records);
    next += taken;
    fits = taken == records.size();
  }
} catch (const PartialWrite& partial) {
  next += partial.taken();
  throw Error{partial.cause()};
}

/// Writes record(next) to record(count - 1), waiting for room where there is none.
template <class RecordAt>
void write_all(const Writer& self, std::size_t& next, std::size_t count, const RecordAt& record) {
  const std::shared_ptr writer = self.share();
  wait_until([&](auto time) {
    const auto end = std::chrono::steady_clock::now() + time;
    do {
      write_what_fits(*writer, next, count, record);
      if (next == count) return true;
      std::this_thread::sleep_for(full_buffer_pause);
    } while (std::chrono::steady_clock::now() < end);
    return false;
  });
}

void write_one(const Writer& self, const Record& record) {
  if (self.get().try_write_record(record)) return;
  std::size_t taken = 0;
  write_all(self, taken, 1, [&](std::size_t) { return record; });
}

/// A batch can be larger than the writer's buffer, so it cannot be taken whole or not at all.
template <class RecordAt>
void write_counted(const Writer& self, std::size_t count, const RecordAt& record) {
  std::size_t taken = 0;
  try {
    try {
      write_all(self, taken, count, record);
      // Otherwise a signal that came meanwhile would be raised after the return, with no count.
      check_signals();
    } catch (const Error& error) {
      set_error(taken == 0 ? error : Error{error.code(), error.what(), Outcome::unknown});
      throw nb::python_error{};
    }
  } catch (const nb::python_error& raised) {
    nb::setattr(raised.value(), "records_taken", nb::int_{taken});
    throw;
  }
}

void check_size(const Record& record, std::size_t index) {
  if (record.value.size() + format::metadata_size(record) > max_record_bytes)
    throw Error{ErrorCode::record_too_large,
                "record " + std::to_string(index) + " of the batch is over the limit of 64 MiB"};
}

void write_table(const Writer& self, nb::handle source) {
  const ArrowTable table{source};
  const std::vector<Record>& records = table.records();
  for (std::size_t index = 0; index < records.size(); ++index) check_size(records[index], index);
  // Whether the topic has their partitions, and takes records with no key.
  for (const Record& record : records) self.get().check(record);
  write_counted(self, records.size(), [&](std::size_t index) { return records[index]; });
}

/// Bytes cut into a span for each record.
struct Column {
  Column(nb::handle source, nb::handle offsets)
      : borrowed{source}, bounds{borrowed.bounds(offsets)} {}
  [[nodiscard]] std::size_t size() const { return bounds.size() - 1; }
  std::string_view operator[](std::size_t index) const {
    return {borrowed.bytes().data() + bounds[index], bounds[index + 1] - bounds[index]};
  }

  Borrowed borrowed;
  std::vector<std::size_t> bounds;
};

// The buffer of one of NumPy's masked arrays has what lies under the mask.
void refuse_masked(std::initializer_list<nb::handle> arrays) {
  const nb::handle masking = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy.ma");
  for (const nb::handle array : arrays) {
    if (masking.is_valid() && nb::isinstance(array, masking.attr("MaskedArray")) &&
        nb::bool_{masking.attr("is_masked")(array)})
      throw Error{ErrorCode::invalid_argument, "an array has masked elements: fill or drop them"};
  }
}

void write_batch(const Writer& self, nb::handle values, nb::handle offsets, nb::handle keys,
                 nb::handle key_offsets, std::optional<std::uint32_t> partition) {
  refuse_masked({values, offsets, keys, key_offsets});
  if (keys.is_none() && !key_offsets.is_none())
    throw Error{ErrorCode::invalid_argument, "key_offsets needs keys"};
  const Column value_column{values, offsets};
  std::optional<Column> key_column;
  if (!keys.is_none() && key_column.emplace(keys, key_offsets).size() != value_column.size())
    throw Error{ErrorCode::invalid_argument, "there must be as many keys as values"};
  const auto record = [&](std::size_t index) {
    return Record{.key = key_column ? std::optional{(*key_column)[index]} : std::nullopt,
                  .value = value_column[index],
                  .partition = partition};
  };
  for (std::size_t index = 0; index < value_column.size(); ++index)
    check_size(record(index), index);
  write_counted(self, value_column.size(), record);
}

void bind_writer(nb::module_& module) {
  auto bound = closing_class<StreamWriter>(module, "Writer");
  // The usual call, which this way skips the matching of keywords.
  bound.plain().def(
      "write",
      [](const Writer& self, const nb::bytes& value) {
        write_one(self, {.value = {value.c_str(), value.size()}});
      },
      nb::sig("def write(self, value: bytes, /) -> None"));
  def_with_record<>(bound, "_write_if_room", [](const Writer& self, const Record& record) {
    return self.get().try_write_record(record);
  });
  def_with_record<>(bound, "write", write_one);
  bound
      .def("write_batch", write_batch, "values"_a, "offsets"_a = nb::none(), nb::kw_only(),
           "keys"_a = nb::none(), "key_offsets"_a = nb::none(), "partition"_a = nb::none())
      .def(
          "commit",
          [](const Writer& self, nb::handle timeout) {
            return wait_until(
                [writer = self.share()](auto time) { return writer->commit_for(time); },
                seconds_of(timeout));
          },
          "timeout"_a = nb::none())
      .def("write_table", write_table, "table"_a)
      .def("_begin_commit",
           [](const Writer& self, const Mailbox& mailbox, std::uint64_t ticket) {
             self.get().commit_async(mailbox.on_done(ticket));
           })
      .def_prop_ro("committed_records", &Writer::committed_records);
}

void commit_atomically(const Atomic& self, const Handle<StreamReader>* source) {
  self.in_turn([reader = source == nullptr ? std::nullopt : std::optional{source->take_turn()}](
                   AtomicWriter& writer) {
    writer.commit(reader ? (*reader)->progress() : GroupProgress{});
  });
}

void bind_atomic_writer(nb::module_& module) {
  auto bound = closing_class<AtomicWriter>(module, "AtomicWriter");
  def_with_record<const std::string&>(
      bound, "write",
      [](const Atomic& self, const std::string& topic, const Record& record) {
        self.take_turn()->write_record(topic, record);
      },
      "topic"_a);
  bound.def("commit", commit_atomically, "reader"_a = nb::none())
      .def(
          "_begin_commit",
          [](const Atomic& self, const Mailbox& mailbox, std::uint64_t ticket,
             const Handle<StreamReader>* source) {
            self.take_turn()->begin_commit(
                source == nullptr ? GroupProgress{} : source->take_turn()->progress(),
                [reply = mailbox.reply_to(ticket)] { reply->send(nullptr); });
          },
          "mailbox"_a, "ticket"_a, "reader"_a.none())
      .def("_end_commit", [](const Atomic& self) { self.take_turn()->commit(); })
      .def(
          "bookmark",
          [](const Atomic& self, const std::string& name) {
            const std::string value =
                interruptibly([turn = self.take_turn(), name] { return turn->bookmark(name); });
            return value.empty() ? nb::none() : nb::object{nb::bytes{value.data(), value.size()}};
          },
          "name"_a)
      .def(
          "set_bookmark",
          [](const Atomic& self, const std::string& name, nb::handle value) {
            self.take_turn()->set_bookmark(name, Borrowed{value}.bytes());
          },
          "name"_a, "value"_a)
      .def("abort", [](const Atomic& self) { self.take_turn()->abort(); });
}

void bind_publisher(nb::module_& module) {
  using Self = const Handle<LoopPublisher>&;
  auto bound = closing_class<LoopPublisher>(module, "_Publisher");
  def_with_record<const Mailbox&, std::uint64_t, const std::string&>(
      bound, "begin",
      [](Self self, const Mailbox& mailbox, std::uint64_t ticket, const std::string& topic,
         const Record& record) {
        self.get().begin(topic, std::make_shared<Copied>(record), mailbox.reply_to(ticket));
      },
      "mailbox"_a, "ticket"_a, "topic"_a);
  bound.def("__init__", [](Handle<LoopPublisher>* self, const Handle<Producer>& producer) {
    new (self) Handle<LoopPublisher>{LoopPublisher{producer.get()}, producer.kept()};
  });
}

void bind_producer(nb::module_& module) {
  using Self = const Handle<Producer>&;
  auto bound = closing_class<Producer>(module, "Producer");
  def_with_record<const std::string&>(
      bound, "publish",
      [](Self self, const std::string& topic, const Record& record) {
        return interruptibly(
            [producer = self.share(), topic, copy = std::make_shared<Copied>(record)] {
              const RecordPosition place = producer->publish_all(topic, {&copy->record, 1}).front();
              return std::pair{place.partition, place.offset};
            });
      },
      "topic"_a);
  bound.def("__init__", connect<Producer>, "broker"_a = nb::none(), "options"_a)
      .def_prop_ro("access",
                   [](Self self) {
                     return self.get().connection().access == Access::direct ? "direct" : "relayed";
                   })
      .def(
          "writer",
          [](Self self, const std::string& topic, const nb::kwargs& options) {
            return Writer{interruptibly(std::bind_front(&Producer::use_topic, self.share(), topic,
                                                        writer_options_of(options))),
                          self.kept()};
          },
          "topic"_a, "options"_a)
      .def(
          "atomic_writer",
          [](Self self, const std::vector<std::string>& topics, const nb::kwargs& options) {
            return Atomic{interruptibly(std::bind_front(&Producer::open_atomic, self.share(),
                                                        topics, writer_options_of(options))),
                          self.kept()};
          },
          "topics"_a, "options"_a);
}

}  // namespace

void bind_writing(nb::module_& module) {
  bind_writer(module);
  bind_atomic_writer(module);
  bind_producer(module);
  bind_publisher(module);
}

}  // namespace runnel::python
