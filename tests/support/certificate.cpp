#include "tests/support/certificate.h"

#include <gtest/gtest.h>

#include "tests/support/process.h"

namespace runnel::test {
namespace {

void issue(const Certificate& certificate, const std::string& names,
           std::vector<std::string> signing) {
  const Finished request =
      run({"openssl", "req", "-newkey", "ec", "-pkeyopt", "group:P-256", "-noenc", "-keyout",
           certificate.key, "-subj",
           "/CN=" + std::filesystem::path{certificate.file}.filename().native(), "-addext",
           "subjectAltName=" + names, "-addext", "basicConstraints=CA:TRUE"});
  signing.insert(signing.begin(),
                 {"openssl", "x509", "-req", "-copy_extensions", "copy", "-out", certificate.file});
  const Finished result = run(signing, request.out);
  EXPECT_EQ(result.status, 0) << request.err << result.err;
}

}  // namespace

Certificate::Certificate(const std::filesystem::path& stem, const std::string& names, int days)
    : file{stem.native() + ".pem"}, key{stem.native() + ".key"} {
  issue(*this, names, {"-key", key, "-days", std::to_string(days)});
}

Certificate::Certificate(const std::filesystem::path& stem, const std::string& names,
                         const Certificate& issuer)
    : file{stem.native() + ".pem"}, key{stem.native() + ".key"} {
  issue(*this, names, {"-CA", issuer.file, "-CAkey", issuer.key});
}

}  // namespace runnel::test
