#pragma once

#include <runnel/units.h>

#include <boost/pfr/core.hpp>
#include <memory>
#include <vector>

#include "gateway/kafka/wire/bytes.h"

// A message is a struct whose members are its fields, in their order on the wire. If some fields
// are not in every version, its function `versions` names each with the first version that has it,
// and the last if there is one. Decoder and Encoder both follow from that.
namespace runnel::kafka {

using Version = std::int16_t;
inline constexpr Version any_version = INT16_MAX;

/// Its size has 32 bits, where that of a string has 16.
struct Bytes {
  std::string bytes;
  bool operator==(const Bytes&) const = default;
};

/// Record batches, which are never copied. Those that were decoded lie in the decoder's input.
struct Batches {
  struct Piece {
    std::string_view bytes;
    std::shared_ptr<const void> keeper{};
  };
  std::vector<Piece> pieces;
};

/// Visits the fields that `message` has in this version.
template <class Message, class Visit>
void for_each_field(Message& message, Version version, const Visit& visit) {
  boost::pfr::for_each_field(message, [&](auto& field) {
    bool is_present = true;
    const auto check = [&](const auto& named, Version first, Version last = any_version) {
      if (static_cast<const void*>(&named) == &field)
        is_present = version >= first && version <= last;
    };
    if constexpr (requires { message.versions(check); }) message.versions(check);
    if (is_present) visit(field);
  });
}

class Decoder {
 public:
  /// `flexible` versions have sizes of variable length, and may have tagged fields.
  Decoder(std::string_view bytes, Version version, bool flexible = false)
      : in_{bytes}, version_{version}, flexible_{flexible} {}

  template <class T>
  void operator()(T& field) {
    read(field);
  }

  void skip_tagged_fields() {
    for (std::uint64_t count = in_.unsigned_number(); count > 0; --count) {
      in_.unsigned_number();
      in_.take(in_.unsigned_number());
    }
  }
  [[nodiscard]] std::string_view rest() const { return in_.rest(); }
  [[nodiscard]] std::size_t charged() const { return charged_; }

 private:
  // What each element may cost its handler, beyond its own size.
  static constexpr std::size_t overhead_bytes = 64;

  template <class T>
  void read(T& field) {
    if constexpr (std::is_same_v<T, bool>) {
      field = in_.number<std::uint8_t>() != 0;
    } else if constexpr (std::is_enum_v<T>) {
      field = T{in_.number<std::underlying_type_t<T>>()};
    } else if constexpr (std::is_integral_v<T>) {
      field = in_.number<T>();
    } else {
      for_each_field(field, version_, [this](auto& inner) { this->read(inner); });
      if (flexible_) skip_tagged_fields();
    }
  }

  /// Negative for null.
  template <class Size>
  std::int64_t size() {
    return flexible_ ? static_cast<std::int64_t>(in_.unsigned_number() - 1) : in_.number<Size>();
  }
  void charge(std::uint64_t bytes) {
    if (bytes > 32_MiB - charged_) throw Malformed{"it has more than 32 MiB of fields"};
    charged_ += bytes;
  }

  void read(std::optional<std::string>& text) {
    const std::int64_t bytes = size<std::int16_t>();
    text.reset();
    if (bytes < 0) return;
    charge(bytes);
    text = in_.take(bytes);
  }
  void read(Bytes& field) {
    const std::int64_t bytes = std::max<std::int64_t>(size<std::int32_t>(), 0);
    charge(bytes);
    field.bytes = in_.take(bytes);
  }
  void read(Batches& field) {
    field.pieces = {{in_.take(std::max<std::int64_t>(size<std::int32_t>(), 0))}};
  }
  template <class T>
  void read(std::optional<std::vector<T>>& list) {
    const std::int64_t count = size<std::int32_t>();
    list.reset();
    if (count < 0) return;
    if (count > std::ssize(in_.rest())) throw Malformed{"it ends too soon"};
    charge(count * (sizeof(T) + overhead_bytes));
    for (T& element : list.emplace(count)) read(element);
  }

  // Some clients send null for empty.
  template <class T>
  void read_or_empty(T& field) {
    std::optional<T> value;
    read(value);
    field = std::move(value).value_or(T{});
  }
  void read(std::string& text) { read_or_empty(text); }
  template <class T>
  void read(std::vector<T>& list) {
    read_or_empty(list);
  }

  ByteReader in_;
  Version version_;
  bool flexible_;
  std::uint64_t charged_ = 0;
};

class Encoder {
 public:
  explicit Encoder(Version version, bool flexible = false)
      : version_{version}, flexible_{flexible} {}

  template <class T>
  void operator()(T& field) {
    write(field);
  }

  /// The parts of the frame: its size, and then all that was written. They are valid until the
  /// encoder is moved or destroyed.
  std::vector<std::string_view> frame() {
    put_number(own_.data(), static_cast<std::int32_t>(size() - sizeof(std::int32_t)));
    std::vector<std::string_view> parts;
    std::size_t done = 0;
    for (const auto& [place, piece] : inserted_) {
      if (place > done) parts.push_back(std::string_view{own_}.substr(done, place - done));
      parts.push_back(piece.bytes);
      done = place;
    }
    parts.push_back(std::string_view{own_}.substr(done));
    return parts;
  }
  [[nodiscard]] std::size_t size() const { return own_.size() + inserted_bytes_; }

 private:
  template <class T>
  void write(T& field) {
    if constexpr (std::is_same_v<T, bool>) {
      number<std::uint8_t>(field ? 1 : 0);
    } else if constexpr (std::is_enum_v<T>) {
      number(static_cast<std::underlying_type_t<T>>(field));
    } else if constexpr (std::is_integral_v<T>) {
      number(field);
    } else {
      for_each_field(field, version_, [this](auto& inner) { this->write(inner); });
      if (flexible_) own_ += '\0';
    }
  }

  template <class T>
  void number(T value) {
    std::array<char, sizeof value> bytes{};
    own_.append(bytes.data(), put_number(bytes.data(), value));
  }
  template <class Size>
  void write_size(std::int64_t count) {
    if (!flexible_) return number(static_cast<Size>(count));
    std::array<char, longest_varint> bytes{};
    own_.append(bytes.data(), put_unsigned(bytes.data(), count + 1));
  }

  void write(std::string& text) {
    const std::string_view fitting = std::string_view{text}.substr(0, INT16_MAX);
    write_size<std::int16_t>(std::ssize(fitting));
    own_ += fitting;
  }
  void write(std::optional<std::string>& text) {
    if (!text) return write_size<std::int16_t>(-1);
    write(*text);
  }
  void write(Bytes& field) {
    write_size<std::int32_t>(std::ssize(field.bytes));
    own_ += field.bytes;
  }
  void write(Batches& field) {
    std::size_t bytes = 0;
    for (const Batches::Piece& piece : field.pieces) bytes += piece.bytes.size();
    write_size<std::int32_t>(static_cast<std::int64_t>(bytes));
    for (const Batches::Piece& piece : field.pieces) inserted_.emplace_back(own_.size(), piece);
    inserted_bytes_ += bytes;
  }
  template <class T>
  void write(std::vector<T>& list) {
    write_size<std::int32_t>(std::ssize(list));
    for (T& element : list) write(element);
  }
  template <class T>
  void write(std::optional<std::vector<T>>& list) {
    if (!list) return write_size<std::int32_t>(-1);
    write(*list);
  }

  Version version_;
  bool flexible_;
  std::string own_ = std::string(sizeof(std::int32_t), '\0');
  /// The batches, which are not copied, each with the place in `own_` where it belongs.
  std::vector<std::pair<std::size_t, Batches::Piece>> inserted_;
  std::size_t inserted_bytes_ = 0;
};

}  // namespace runnel::kafka
