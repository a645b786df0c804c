#pragma once

#include <runnel/error.h>

#include <memory>

#include "stream/base/descriptor.h"
#include "tools/follow/file_status.h"

namespace runnel::tools::follow {

/// A fault of one file, which must not stop the others.
struct Unreadable : Error {
  explicit Unreadable(Error cause) : Error{std::move(cause)} {}
};

/// The name leads to another file than it did when it was listed.
struct Moved : Unreadable {
  using Unreadable::Unreadable;
};

enum class Packing : std::uint8_t { plain, gzip, zstd, unsupported };

/// The bytes of an open file, unpacked if it is compressed. Its calls throw Unreadable.
class FileContent {
 public:
  /// Opens the file at `path`, which must be the `expected` one.
  FileContent(std::string path, const FileStatus& expected);
  FileContent(FileContent&& other) noexcept;
  FileContent& operator=(FileContent&& other) noexcept;
  ~FileContent();

  /// Returns fewer bytes only at the end. In a compressed file, going back means starting again.
  std::string read(std::uint64_t position, std::size_t bytes);
  /// The place of the first byte from `position` on that is not zero, if there is one before `end`.
  std::optional<std::uint64_t> find_data(std::uint64_t position, std::uint64_t end);
  /// A compressed file is unpacked to learn it.
  std::uint64_t length();
  /// Whether reading has met the end of a compressed file where more should follow.
  [[nodiscard]] bool is_cut_off() const;
  /// Frees the memory that unpacking takes.
  void rest();

  [[nodiscard]] Packing packing() const { return packing_; }
  [[nodiscard]] FileStatus status() const { return FileStatus::of(fd_.get()); }
  /// Where the file is now, whatever it was opened as. It is empty if that is not known.
  [[nodiscard]] std::string present_path() const;
  /// Whether any program has it open for writing. The kernel tells only the file's owner and root.
  [[nodiscard]] std::optional<bool> has_writer() const;
  /// Whether the process has so many files open that this one should not stay so.
  [[nodiscard]] bool is_one_too_many() const;

 private:
  class Unpacker;

  [[nodiscard]] std::string read_stored(std::uint64_t position, std::size_t bytes) const;

  std::string path_;
  Descriptor fd_;
  Packing packing_ = Packing::plain;
  std::unique_ptr<Unpacker> unpacker_;
};

}  // namespace runnel::tools::follow
