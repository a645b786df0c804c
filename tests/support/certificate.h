#pragma once

#include <filesystem>
#include <string>

namespace runnel::test {

/// A certificate and its key, as files that start with `stem`.
struct Certificate {
  /// Self-signed. `names` is a subjectAltName, such as "IP:127.0.0.1". With 0 days it has already
  /// expired.
  Certificate(const std::filesystem::path& stem, const std::string& names, int days = 2);
  /// One that `issuer` has signed.
  Certificate(const std::filesystem::path& stem, const std::string& names,
              const Certificate& issuer);

  std::string file;
  std::string key;
};

}  // namespace runnel::test
