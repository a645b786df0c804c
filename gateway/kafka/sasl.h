#pragma once

#include "stream/base/rights.h"

namespace runnel::kafka {

/// The server's side of one exchange of PLAIN or SCRAM-SHA-256. The password is the user's token.
/// Its calls throw Refusal.
class Sasl {
 public:
  static constexpr std::string_view plain = "PLAIN";
  static constexpr std::string_view scram = "SCRAM-SHA-256";

  explicit Sasl(std::string_view mechanism) : is_plain_{mechanism == plain} {}

  /// Takes the client's next message, after which user() is known.
  void take(std::string_view message);
  [[nodiscard]] const std::string& user() const { return user_; }
  /// The answer to that message. With no tokens it behaves as if the password were wrong.
  std::string answer(const std::vector<Verifier>& tokens);
  /// The fingerprint of the token that the client has proved to have. Empty until then.
  [[nodiscard]] const std::string& fingerprint() const { return fingerprint_; }

 private:
  void take_plain(std::string_view message);
  void take_first(std::string_view message);
  void take_last(std::string_view message);

  bool is_plain_;
  std::string user_;
  /// What the client has shown: the fingerprint of its password, or its proof.
  std::string shown_;
  std::string binding_;
  std::string nonce_;
  std::string challenge_;
  /// SCRAM's AuthMessage, as far as it has got.
  std::string transcript_;
  std::string fingerprint_;
};

}  // namespace runnel::kafka
