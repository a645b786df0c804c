#include <gtest/gtest.h>

#include <fstream>

#include "stream/base/temporary_directory.h"
#include "stream/os/loop_thread.h"
#include "tests/support/skip.h"

namespace runnel::test {
namespace {

TEST(DirectRead, GoesThroughThePageCacheIfTheDiskRefusesIt) {
  const TemporaryDirectory directory{std::filesystem::temp_directory_path(), "runnel-disk"};
  const std::filesystem::path path = directory.path() / "file";
  std::ofstream{path} << std::string(10'000, '.') << "end";
  const auto loop = LoopThread::start(IoBackend::pwrite);
  const auto file = loop->disk().open(path);
  if (!file->set_direct(true)) return skip_outside_ci("the temporary directory has no O_DIRECT");
  // Each disk refuses this, as one with sectors of 16 KiB refuses a block of 4 KiB.
  std::string bytes(100, '\0');
  bytes.resize(file->read_into_now(FilePosition{9'999}, bytes));
  EXPECT_EQ(bytes, ".end");
}

}  // namespace
}  // namespace runnel::test
