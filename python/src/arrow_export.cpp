#include <cerrno>

#include "python/src/arrow.h"

namespace runnel::python {
namespace {

using arrow::Owned;

/// What a schema or an array points to. Each child has its own, since it may outlive its parent.
template <class Node>
struct NodeMemory {
  std::deque<Owned<Node>> children;
  std::vector<Node*> pointers;
  std::shared_ptr<const void> data;
  std::vector<const void*> buffers;

  static Node finish(Node node, std::initializer_list<Node> parts,
                     std::unique_ptr<NodeMemory> memory) {
    for (const Node& part : parts) memory->pointers.push_back(&memory->children.emplace_back(part));
    node.n_children = std::ssize(parts);
    node.children = memory->pointers.data();
    node.private_data = memory.release();
    node.release = [](Node* released) {
      delete static_cast<NodeMemory*>(released->private_data);
      released->release = nullptr;
    };
    return node;
  }
};

arrow::Schema field(const char* name, const char* format,
                    std::initializer_list<arrow::Schema> parts = {}) {
  using Memory = NodeMemory<arrow::Schema>;
  return Memory::finish({.format = format, .name = name, .flags = arrow::nullable}, parts,
                        std::make_unique<Memory>());
}

arrow::Schema schema_of_records() {
  return field(
      "", "+s",
      {field("topic", "U"), field("partition", "i"), field("offset", "l"),
       field("timestamp", "tsn:UTC"), field("key", "Z"), field("value", "Z"),
       field("headers", "+L", {field("item", "+s", {field("name", "Z"), field("value", "Z")})})});
}

struct ByteColumn {
  void add(std::string_view value) {
    const std::size_t row = bounds.size() - 1;
    if (row % 8 == 0) validity.push_back(0);
    if (is_absent(value)) {
      ++nulls;
    } else {
      validity.back() |= 1U << (row % 8);
    }
    bounds.push_back(std::ssize(bytes.append(value)));
  }

  std::vector<std::uint8_t> validity;
  std::vector<std::int64_t> bounds{0};
  std::string bytes;
  std::int64_t nulls = 0;
};

struct Columns {
  explicit Columns(const Records& records) {
    std::size_t value_bytes = 0;
    for (const RecordView& record : records) value_bytes += record.value.size();
    values.bytes.reserve(value_bytes);
    // Some readers refuse a null buffer, even an empty one.
    partitions.reserve(records.size() + 1);
    offsets.reserve(records.size() + 1);
    times.reserve(records.size() + 1);
    for (const RecordView& record : records) {
      topics.add(record.topic);
      partitions.push_back(static_cast<std::int32_t>(record.partition));
      offsets.push_back(static_cast<std::int64_t>(record.offset));
      times.push_back(record.timestamp.time_since_epoch().count());
      keys.add(record.key.value_or(absent));
      values.add(record.value);
      for (const Header header : record.headers) {
        header_names.add(header.name);
        header_values.add(header.value);
      }
      header_bounds.push_back(std::ssize(header_names.bounds) - 1);
    }
  }

  ByteColumn topics;
  std::vector<std::int32_t> partitions;
  std::vector<std::int64_t> offsets;
  std::vector<std::int64_t> times;
  ByteColumn keys;
  ByteColumn values;
  std::vector<std::int64_t> header_bounds{0};
  ByteColumn header_names;
  ByteColumn header_values;
};

arrow::Array array_of(const std::shared_ptr<const Columns>& all) {
  using Memory = NodeMemory<arrow::Array>;
  const auto array = [&](std::int64_t length, std::vector<const void*> buffers,
                         std::initializer_list<arrow::Array> parts = {}, std::int64_t nulls = 0) {
    auto memory = std::make_unique<Memory>();
    memory->data = all;
    memory->buffers = std::move(buffers);
    const arrow::Array node{.length = length,
                            .null_count = nulls,
                            .n_buffers = std::ssize(memory->buffers),
                            .buffers = memory->buffers.data()};
    return Memory::finish(node, parts, std::move(memory));
  };
  const auto bytes = [&](const ByteColumn& column) {
    return array(std::ssize(column.bounds) - 1,
                 {column.nulls > 0 ? column.validity.data() : nullptr, column.bounds.data(),
                  column.bytes.data()},
                 {}, column.nulls);
  };
  const std::int64_t rows = std::ssize(all->offsets);
  const arrow::Array headers = array(all->header_bounds.back(), {nullptr},
                                     {bytes(all->header_names), bytes(all->header_values)});
  return array(rows, {nullptr},
               {bytes(all->topics), array(rows, {nullptr, all->partitions.data()}),
                array(rows, {nullptr, all->offsets.data()}),
                array(rows, {nullptr, all->times.data()}), bytes(all->keys), bytes(all->values),
                array(rows, {nullptr, all->header_bounds.data()}, {headers})});
}

template <class T>
nb::object capsule_of(const T& content, const char* name) {
  return nb::capsule{new Owned<T>{content}, name,
                     [](void* held) noexcept { delete static_cast<Owned<T>*>(held); }};
}

template <class Fill>
int as_status(const Fill& fill) noexcept try {
  fill();
  return 0;
} catch (const std::exception&) {
  return ENOMEM;
}

}  // namespace

nb::object arrow_schema() { return capsule_of(schema_of_records(), "arrow_schema"); }

nb::object arrow_array(const Records& records) {
  return capsule_of(without_gil([&] { return array_of(std::make_shared<Columns>(records)); }),
                    "arrow_array");
}

// The columns are made only when they are asked for, since some readers open a stream just for its
// schema.
nb::object arrow_stream(const Records& records) {
  const arrow::Stream stream{
      .get_schema =
          [](arrow::Stream*, arrow::Schema* schema) {
            return as_status([&] { *schema = schema_of_records(); });
          },
      .get_next =
          [](arrow::Stream* self, arrow::Array* array) {
            return as_status([&] {
              const Records rest = std::exchange(*static_cast<Records*>(self->private_data), {});
              *array = rest.empty() ? arrow::Array{} : array_of(std::make_shared<Columns>(rest));
            });
          },
      .get_last_error = [](arrow::Stream*) -> const char* { return nullptr; },
      .release =
          [](arrow::Stream* self) {
            delete static_cast<Records*>(self->private_data);
            self->release = nullptr;
          },
      .private_data = new Records{records}};
  return capsule_of(stream, "arrow_array_stream");
}

}  // namespace runnel::python
