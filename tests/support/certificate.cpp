#include "tests/support/certificate.h"

#include <gtest/gtest.h>

#include "tests/support/process.h"

namespace runnel::test {

Certificate::Certificate(const std::filesystem::path& stem, const std::string& names, int days)
    : file{stem.native() + ".pem"}, key{stem.native() + ".key"} {
  const Finished request =
      run({"openssl", "req", "-newkey", "ec", "-pkeyopt", "group:P-256", "-noenc", "-keyout", key,
           "-subj", "/CN=test", "-addext", "subjectAltName=" + names});
  const Finished signing = run({"openssl", "x509", "-req", "-key", key, "-copy_extensions", "copy",
                                "-days", std::to_string(days), "-out", file},
                               request.out);
  EXPECT_EQ(signing.status, 0) << request.err << signing.err;
}

}  // namespace runnel::test
