#include "tools/follow/place.h"

#include <runnel/format/batch.h>

namespace runnel::tools::follow {
namespace {

struct FieldWriter {
  template <class... Fields>
  void operator()(const Fields&... fields) {
    (put(fields), ...);
  }
  template <class Number>
  void put(const Number& number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  void put(const std::string& text) {
    put(static_cast<std::uint16_t>(text.size()));
    bytes += text;
  }
  void put(const Probes& probes) {
    put(static_cast<std::uint8_t>(probes.size()));
    for (const Probe& probe : probes) put(probe);
  }

  std::string bytes;
};

struct FieldReader {
  template <class... Fields>
  void operator()(Fields&... fields) {
    (get(fields), ...);
  }
  std::string_view take(std::size_t count) {
    if (count > bytes.size()) throw Error{ErrorCode::damaged, "a stored place is cut short"};
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  }
  template <class Number>
  Number next() {
    return format::load<Number>(take(sizeof(Number)).data());
  }
  template <class Number>
  void get(Number& number) {
    number = next<Number>();
  }
  void get(bool& flag) { flag = next<std::uint8_t>() != 0; }
  void get(std::string& text) { text = take(next<std::uint16_t>()); }
  void get(Probes& probes) {
    probes.resize(next<std::uint8_t>());
    for (Probe& probe : probes) (*this)(probe.end, probe.crc);
  }

  std::string_view bytes;
};

void history_fields(auto& visit, auto& history) {
  visit(history.horizon, history.is_search_due, history.is_from_version_2, history.home,
        history.example);
}

void mark_fields(auto& visit, auto& mark) {
  visit(mark.inode, mark.born, mark.modified, mark.size, mark.offset, mark.tail_crc, mark.whole_crc,
        mark.has_whole_crc, mark.role, mark.is_read_to_end, mark.is_finished, mark.is_lost,
        mark.probes, mark.path);
}

}  // namespace

std::string encode(const Place& place) {
  FieldWriter writer;
  history_fields(writer, place.history);
  for (const Mark& mark : place.marks) mark_fields(writer, mark);
  return std::move(writer.bytes);
}

Place decode_place(std::string_view bytes) {
  FieldReader reader{bytes};
  Place place;
  history_fields(reader, place.history);
  while (!reader.bytes.empty()) mark_fields(reader, place.marks.emplace_back());
  return place;
}

Place decode_place_of_version_2(std::string_view bytes) {
  FieldReader reader{bytes};
  Place place{.history = {.horizon = reader.next<FileTime>() + 1, .is_from_version_2 = true}};
  while (!reader.bytes.empty()) {
    Mark& mark = place.marks.emplace_back();
    mark.has_whole_crc = false;
    Probe& head = mark.probes.emplace_back();
    reader(mark.inode, mark.offset, head.end, head.crc, mark.tail_crc);
    // That version kept the marks of rotated files for long after it had read them.
    mark.is_read_to_end = reader.next<std::uint32_t>() != 0;
    if (mark.is_read_to_end) mark.role = Mark::Role::rotated;
  }
  return place;
}

std::string encode(const Matches& matches) {
  FieldWriter writer;
  writer(matches.since);
  for (const std::string& name : matches.names) writer(name);
  return std::move(writer.bytes);
}

Matches decode_matches(std::string_view bytes) {
  FieldReader reader{bytes};
  Matches matches{.since = reader.next<FileTime>()};
  for (std::string name; !reader.bytes.empty(); matches.names.insert(name)) reader(name);
  return matches;
}

}  // namespace runnel::tools::follow
