#include <cerrno>
#include <system_error>

#include "stream/errors.h"
#include "stream/names.h"

namespace runnel {

std::string errno_text(int errno_value) { return std::generic_category().message(errno_value); }

Error file_error(std::string_view action, const std::filesystem::path& path, int errno_value) {
  ErrorCode code = ErrorCode::io_error;
  if (errno_value == ENOSPC || errno_value == EDQUOT) code = ErrorCode::disk_full;
  if (errno_value == EACCES || errno_value == EPERM) code = ErrorCode::access_denied;
  return make_error(code, "cannot {} {}: {}", action, quote(path.native()),
                    errno_text(errno_value));
}

std::string escape(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view before = text;
    const auto character = take_code_point(text);
    const std::string_view bytes = before.substr(0, before.size() - text.size());
    if (character && (*character == U' ' || !is_space_or_control(*character))) {
      result += bytes;
      continue;
    }
    for (const char byte : bytes)
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 300;
  return fmt::format("'{}{}'", escape(text.substr(0, longest)), text.size() > longest ? "..." : "");
}

}  // namespace runnel
