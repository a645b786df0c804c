#include "stream/protocol/admission.h"

#include <algorithm>

#include "stream/base/environment.h"
#include "stream/base/small_files.h"
#include "stream/protocol/credentials.h"
#include "stream/protocol/store_tie.h"

namespace runnel {
namespace {

namespace fs = std::filesystem;

Access access_from_environment() {
  const std::string name = environment("RUNNEL_ACCESS");
  if (name.empty() || name == "automatic") return Access::automatic;
  if (name == "direct") return Access::direct;
  if (name == "relayed") return Access::relayed;
  throw make_error(ErrorCode::invalid_argument,
                   "RUNNEL_ACCESS is {}, and must be direct or relayed", quote(name));
}

std::string read_secret(Disk& disk, const fs::path& path) {
  const auto file = disk.open(path);
  if (!file) throw file_error("open", path, ENOENT);
  return file->read_now({}, max_token_bytes);
}

class ChallengeResponder {
 public:
  ChallengeResponder(const wire::ChallengeT& challenge, std::string_view nonce,
                     const ClientOptions& options, const Address& broker, Disk& disk)
      : challenge_{challenge},
        nonce_{nonce},
        options_{options},
        broker_{broker.to_string()},
        disk_{disk},
        directory_{options.data_directory.empty() ? fs::path{challenge.data_directory}
                                                  : options.data_directory} {}

  Admission run() {
    const bool own_token = !options_.token.empty();
    const std::string token = own_token ? options_.token : token_in_directory();
    const std::string transcript = transcript_of(nonce_, challenge_);
    if (!same_proof(challenge_.proof, broker_proof(verifier_of(token), transcript))) {
      if (!own_token) throw wrong_mount("the broker does not hold the token in it");
      throw make_error(ErrorCode::access_denied, "wrong token: the broker at {} has another one",
                       broker_);
    }
    Admission admission{
        client_proof(token, transcript),
        {Access::relayed, options_.encryption == Encryption::tls, challenge_.data_directory,
         challenge_.shared_file_system, std::string{user_of_token(token)}}};
    const bool is_admin = admission.info.user == admin_name;
    if (!is_admin && options_.access == Access::direct) {
      throw make_error(ErrorCode::access_denied,
                       "user {} cannot have direct access: a user's token is always relayed",
                       quote(admission.info.user));
    }
    if (options_.access == Access::relayed || !is_admin) return admission;
    if (const auto defect = directory_defect()) {
      const bool insists = options_.access == Access::direct || !options_.data_directory.empty();
      if (insists || !own_token) throw wrong_mount(*defect);
      return admission;
    }
    admission.info.access = Access::direct;
    admission.info.data_directory = directory_;
    admission.info.shared_file_system |= disk_.network_file_system(directory_).has_value();
    return admission;
  }

 private:
  std::string token_in_directory() {
    try {
      return read_secret(disk_, directory_ / token_file);
    } catch (const Error& error) {
      if (!options_.data_directory.empty()) throw wrong_mount(error.what());
      throw make_error(ErrorCode::access_denied,
                       "no token for the broker at {}, and no access to its data directory: {}. "
                       "Name its mount, or set RUNNEL_TOKEN_FILE or RUNNEL_TOKEN",
                       broker_, error.what());
    }
  }

  std::optional<std::string> directory_defect() {
    try {
      if (read_secret(disk_, directory_ / run_id_file) == challenge_.run_id) return std::nullopt;
      return "it is a copy, or another broker's";
    } catch (const Error& error) {
      return error.what();
    }
  }

  [[nodiscard]] Error wrong_mount(std::string_view why) const {
    return make_error(ErrorCode::access_denied,
                      "wrong mount: {} is not the data directory of the broker at {}: {}",
                      quote(directory_.native()), broker_, why);
  }

  const wire::ChallengeT& challenge_;
  std::string_view nonce_;
  const ClientOptions& options_;
  std::string broker_;
  Disk& disk_;
  fs::path directory_;
};

}  // namespace

ClientOptions complete_options(ClientOptions options, const std::vector<Address>& brokers) {
  refuse_url("the mount", options.data_directory);
  refuse_url("the file of trusted certificates", options.tls_ca);
  if (options.access == Access::automatic) options.access = access_from_environment();
  options.token_file = options.token.empty() ? given_token_file(options.token_file) : fs::path{};
  if (options.token.empty()) options.token = given_token(options.token_file);
  if (options.encryption == Encryption::automatic) {
    const bool are_near = std::ranges::all_of(brokers, &Address::is_loopback);
    options.encryption = are_near && options.tls_ca.empty() ? Encryption::none : Encryption::tls;
  }
  return tied_to_one_store(std::move(options));
}

wire::HelloT hello_of(std::string_view nonce, std::string_view token) {
  wire::HelloT hello{.nonce = std::string{nonce}};
  if (const std::string_view user = user_of_token(token); user != admin_name) {
    hello.user = user;
    hello.fingerprint = fingerprint_of(token);
  }
  return hello;
}

Admission answer_challenge(const wire::ChallengeT& challenge, std::string_view nonce,
                           const ClientOptions& options, const Address& broker, Disk& disk) {
  return ChallengeResponder{challenge, nonce, options, broker, disk}.run();
}

}  // namespace runnel
