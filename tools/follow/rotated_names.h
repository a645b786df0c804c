#pragma once

#include <optional>
#include <string>

// What a path says about being an older form of another. That alone never gets a file shipped: it
// is weighed when a rotation is known or possible, for a file that no mark accounts for.
namespace runnel::tools::follow {

/// From the weakest to the strongest.
enum class Kinship : std::uint8_t {
  none,
  /// Its name starts with the other's stem, as app-errors.log does.
  stem,
  /// It differs from the followed path in the same place as a known rotated file does.
  loose,
  /// It has a short number before its extension, as app.1.log and app-1.log have.
  numbered,
  /// It is the path of a known rotated file, with other numbers.
  learned,
  /// It is the followed path with a number or a date added, as app.log.1 and app-20260301.log are.
  stamped,
};

std::string_view without_packing_suffix(std::string_view path);
/// Whether its extension is a number other than 0. Some programs write to app.log.0.
bool ends_in_count(std::string_view path);
/// app.log for app.log.2 and app.log.2.gz. It is empty for a path of any other form.
std::string name_before_numbering(std::string_view path);

/// The form of name that rotation gives to the files of one path.
class RotatedNames {
 public:
  /// `example` is where one of them went. It may be empty.
  RotatedNames(std::string followed, std::string_view example);

  [[nodiscard]] Kinship kinship_of(std::string_view path) const;
  [[nodiscard]] bool is_like_example(std::string_view path) const;
  /// Whether the example has kept any of the followed file's name, besides its extension.
  [[nodiscard]] bool example_keeps_name() const;
  /// The number of a path like the example, if a short number is all that differs.
  [[nodiscard]] std::optional<unsigned> number_of(std::string_view path) const;
  [[nodiscard]] std::optional<unsigned> example_number() const;
  [[nodiscard]] std::string with_number(unsigned number) const;
  /// If the example has the followed file's name in another directory: the one whose
  /// subdirectories these are or lie in, and the path within them.
  [[nodiscard]] std::optional<std::pair<std::string, std::string>> varying_directory() const;

 private:
  [[nodiscard]] Kinship kinship_in_place(std::string_view path) const;
  [[nodiscard]] std::optional<std::string_view> varying_part(std::string_view path) const;

  std::string followed_;
  std::size_t stem_end_;
  // The example, cut around the part in which it differs from the followed path.
  std::string prefix_;
  std::string varying_;
  std::string suffix_;
};

}  // namespace runnel::tools::follow
