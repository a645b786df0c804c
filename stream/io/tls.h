#pragma once

#include "stream/io/event_loop.h"

struct ssl_ctx_st;

namespace runnel {

/// OpenSSL's settings for one end of a connection. Copies share them.
class Tls {
 public:
  /// Trusts the certificates in `authorities`, or the system's if that is empty.
  static Tls client(const std::filesystem::path& authorities);
  static Tls server(const std::filesystem::path& certificate, const std::filesystem::path& key);

  /// The certificate must be valid for `host`.
  [[nodiscard]] std::shared_ptr<Socket> connect(std::shared_ptr<Socket> plain,
                                                std::string host) const;
  /// A peer that does not speak TLS is sent `refusal` as it is.
  [[nodiscard]] std::shared_ptr<Socket> accept(std::shared_ptr<Socket> plain,
                                               std::string refusal) const;

  [[nodiscard]] ssl_ctx_st* context() const { return context_.get(); }

 private:
  explicit Tls(bool server);
  std::shared_ptr<ssl_ctx_st> context_;
};

/// What a listener on `address` uses. Throws invalid_argument if that is beyond loopback, with
/// neither a certificate nor a waiver.
std::optional<Tls> server_tls(const Address& address, const std::filesystem::path& certificate,
                              const std::filesystem::path& key, bool waived);

/// What a running listener changes to. Throws unless the files are sound and the certificate's
/// dates include now.
Tls renewed_tls(const std::filesystem::path& certificate, const std::filesystem::path& key);

}  // namespace runnel
