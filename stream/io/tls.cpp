#include "stream/io/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <runnel/units.h>

#include "stream/base/small_files.h"

namespace runnel {
namespace {

using Session = std::unique_ptr<SSL, decltype(&SSL_free)>;

constexpr std::size_t record_bytes = 16_KiB;
constexpr std::size_t bytes_per_send = 16 * record_bytes;

std::string take_openssl_error() {
  const unsigned long error = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(error)) return errno_text(ERR_GET_REASON(error));
  const char* const reason = ERR_reason_error_string(error);
  return reason != nullptr ? reason : "no reason given";
}

void require_loaded(int result, std::string_view what, const std::filesystem::path& path) {
  if (result == 1) return;
  throw make_error(ErrorCode::io_error, "cannot use {} as the TLS {}: {}", quote(path.native()),
                   what, take_openssl_error());
}

Session new_session(SSL_CTX* context) {
  Session session{SSL_new(context), SSL_free};
  if (!session) throw std::bad_alloc{};
  SSL_set_bio(session.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  return session;
}

/// TLS over any Socket, through OpenSSL's memory buffers.
class TlsSocket final : public Socket, public std::enable_shared_from_this<TlsSocket> {
 public:
  TlsSocket(std::shared_ptr<Socket> plain, Session session, std::string refusal = {})
      : plain_{std::move(plain)}, session_{std::move(session)}, refusal_{std::move(refusal)} {}

  void start(OnBytes on_bytes, OnEnd on_end) override {
    on_bytes_ = std::move(on_bytes);
    on_end_ = std::move(on_end);
    plain_->start(
        [weak = weak_from_this()](std::string_view bytes) {
          if (const auto self = weak.lock()) self->receive(bytes);
        },
        on_end_);
    if (is_server()) return;
    SSL_do_handshake(session_.get());
    flush();
  }

  void send(std::string_view bytes, std::shared_ptr<const void> owner) override {
    if (!session_) return;
    if (SSL_is_init_finished(session_.get()) == 0) return static_cast<void>(early_.append(bytes));
    std::string sealed;
    sealed.reserve(std::min(bytes.size(), bytes_per_send + 2 * record_bytes));
    // A record at a time, because OpenSSL's buffers never shrink.
    while (!bytes.empty()) {
      const std::string_view part = bytes.substr(0, record_bytes);
      // It fails only on a connection that is broken, which the reading side reports.
      SSL_write(session_.get(), part.data(), static_cast<int>(part.size()));
      take_output(sealed);
      bytes.remove_prefix(part.size());
      if (sealed.size() < bytes_per_send && !bytes.empty()) continue;
      plain_->send(sealed);
      sealed.clear();
    }
    // As without TLS, the sender learns from the owner's end that the bytes have left.
    if (owner) plain_->send({}, std::move(owner));
  }

  void limit_reads(std::size_t bytes) override { plain_->limit_reads(bytes); }

  void close() override {
    session_.reset();
    plain_->close();
  }

  std::shared_ptr<Socket> move_to(EventLoop& loop) override {
    return std::make_shared<TlsSocket>(plain_->move_to(loop), std::move(session_));
  }

  [[nodiscard]] std::size_t unsent_bytes() const override {
    return early_.size() + plain_->unsent_bytes();
  }
  [[nodiscard]] std::string peer() const override { return plain_->peer(); }

 private:
  [[nodiscard]] bool is_server() const { return SSL_is_server(session_.get()) == 1; }

  void receive(std::string_view bytes) {
    if (!check_first_byte(bytes.front())) return;
    for (std::size_t start = 0; session_ && start < bytes.size(); start += record_bytes)
      decrypt(bytes.substr(start, record_bytes));
  }

  void decrypt(std::string_view bytes) {
    BIO_write(SSL_get_rbio(session_.get()), bytes.data(), static_cast<int>(bytes.size()));
    std::array<char, record_bytes> text;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    // The handler may close this socket or move it.
    while (session_) {
      ERR_clear_error();
      const int count = SSL_read(session_.get(), text.data(), text.size());
      const int state = SSL_get_error(session_.get(), count);
      flush();
      if (count <= 0 && state != SSL_ERROR_WANT_READ) return end(failure(state));
      if (SSL_is_init_finished(session_.get()) == 1) send(std::exchange(early_, {}), nullptr);
      if (count <= 0) return;
      on_bytes_({text.data(), static_cast<std::size_t>(count)});
    }
  }

  bool check_first_byte(char byte) {
    if (BIO_number_written(SSL_get_rbio(session_.get())) > 0 || byte == SSL3_RT_HANDSHAKE ||
        byte == SSL3_RT_ALERT) {
      return true;
    }
    plain_->send(refusal_);
    end({ErrorCode::protocol,
         is_server() ? "it does not use TLS" : "it does not use TLS, and this client requires it"});
    return false;
  }

  [[nodiscard]] Error failure(int state) const {
    if (state == SSL_ERROR_ZERO_RETURN)
      return {ErrorCode::broker_unavailable, "it closed the connection"};
    const long verdict = SSL_get_verify_result(session_.get());
    const std::string reason = take_openssl_error();
    switch (verdict) {
      case X509_V_OK:
        return make_error(ErrorCode::protocol, "TLS failed: {}", reason);
      case X509_V_ERR_CERT_HAS_EXPIRED:
        return {ErrorCode::access_denied, "its TLS certificate has expired"};
      case X509_V_ERR_HOSTNAME_MISMATCH:
      case X509_V_ERR_IP_ADDRESS_MISMATCH:
        return {ErrorCode::access_denied, "its TLS certificate is for another host"};
      default:
        return make_error(ErrorCode::access_denied, "its TLS certificate is not trusted: {}",
                          X509_verify_cert_error_string(verdict));
    }
  }

  void end(const Error& cause) {
    close();
    on_end_(cause);
  }

  void take_output(std::string& sealed) {
    BIO* const output = SSL_get_wbio(session_.get());
    char* bytes = nullptr;
    const auto size = static_cast<std::size_t>(BIO_get_mem_data(output, &bytes));
    if (size == 0) return;
    sealed.append(bytes, size);
    BIO_reset(output);
  }

  void flush() {
    std::string sealed;
    take_output(sealed);
    if (!sealed.empty()) plain_->send(sealed);
  }

  std::shared_ptr<Socket> plain_;
  /// Null once closed.
  Session session_;
  std::string refusal_;
  /// What was sent before the handshake had finished.
  std::string early_;
  OnBytes on_bytes_;
  OnEnd on_end_;
};

}  // namespace

Tls::Tls(bool server)
    : context_{SSL_CTX_new(server ? TLS_server_method() : TLS_client_method()), SSL_CTX_free} {
  if (!context_) throw Error{ErrorCode::internal, "cannot start TLS: " + take_openssl_error()};
  SSL_CTX_set_min_proto_version(context_.get(), TLS1_2_VERSION);
  SSL_CTX_set_options(context_.get(), SSL_OP_NO_RENEGOTIATION);
}

Tls Tls::client(const std::filesystem::path& authorities) {
  Tls tls{false};
  SSL_CTX* const context = tls.context_.get();
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  // Any certificate that is trusted ends a chain, not only a root.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  require_loaded(authorities.empty() ? SSL_CTX_set_default_verify_paths(context)
                                     : SSL_CTX_load_verify_file(context, authorities.c_str()),
                 "authority", authorities);
  return tls;
}

Tls Tls::server(const std::filesystem::path& certificate, const std::filesystem::path& key) {
  Tls tls{true};
  SSL_CTX* const context = tls.context_.get();
  // OpenSSL would otherwise wait on the terminal for a key's pass phrase.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  require_loaded(SSL_CTX_use_certificate_chain_file(context, certificate.c_str()), "certificate",
                 certificate);
  require_loaded(SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM), "key", key);
  require_loaded(SSL_CTX_check_private_key(context), "key", key);
  return tls;
}

std::shared_ptr<Socket> Tls::connect(std::shared_ptr<Socket> plain, std::string host) const {
  // A final dot is for the resolver. Certificates name hosts without it.
  if (host.size() > 1 && host.ends_with('.')) host.pop_back();
  Session session = new_session(context_.get());
  SSL_set_connect_state(session.get());
  X509_VERIFY_PARAM* const checks = SSL_get0_param(session.get());
  if (X509_VERIFY_PARAM_set1_ip_asc(checks, host.c_str()) != 1) {
    if (X509_VERIFY_PARAM_set1_host(checks, host.data(), host.size()) != 1) throw std::bad_alloc{};
    SSL_set_tlsext_host_name(session.get(), host.c_str());
  }
  return std::make_shared<TlsSocket>(std::move(plain), std::move(session));
}

std::shared_ptr<Socket> Tls::accept(std::shared_ptr<Socket> plain, std::string refusal) const {
  Session session = new_session(context_.get());
  SSL_set_accept_state(session.get());
  return std::make_shared<TlsSocket>(std::move(plain), std::move(session), std::move(refusal));
}

std::optional<Tls> server_tls(const Address& address, const std::filesystem::path& certificate,
                              const std::filesystem::path& key, bool waived) {
  refuse_url("the TLS certificate", certificate);
  refuse_url("the TLS key", key);
  if (certificate.empty() != key.empty() || (waived && !key.empty())) {
    throw Error{ErrorCode::invalid_argument,
                "`tls_certificate` and `tls_key` go together, and not with `no_tls`"};
  }
  if (!key.empty()) return Tls::server(certificate, key);
  if (waived || address.is_loopback()) return std::nullopt;
  throw make_error(
      ErrorCode::invalid_argument,
      "{} is beyond loopback, so it needs TLS: give `tls_certificate` and `tls_key`, or turn "
      "it off with `no_tls`",
      address.to_string());
}

Tls renewed_tls(const std::filesystem::path& certificate, const std::filesystem::path& key) {
  Tls tls = Tls::server(certificate, key);
  const X509* const own = SSL_CTX_get0_certificate(tls.context());
  if (X509_cmp_timeframe(nullptr, X509_get0_notBefore(own), X509_get0_notAfter(own)) != 0) {
    throw make_error(ErrorCode::invalid_argument,
                     "the TLS certificate in {} has expired, or is not valid yet",
                     quote(certificate.native()));
  }
  return tls;
}

}  // namespace runnel
