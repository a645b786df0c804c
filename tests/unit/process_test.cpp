#include "tests/support/process.h"

#include <gtest/gtest.h>

namespace runnel::test {
namespace {

TEST(ChildProcess, IsResumedOnlyIfItIsStopped) {
  for (const bool is_stopped : {false, true}) {
    Process shell{{"sh", "-c", "trap 'echo resumed' CONT; echo ready; cat"}};
    ASSERT_TRUE(eventually([&] { return shell.out() == "ready\n"; }));
    if (is_stopped) shell.stop();
    shell.resume();
    EXPECT_EQ(shell.finish().out, is_stopped ? "ready\nresumed\n" : "ready\n");
  }
}

TEST(ChildProcess, KeepsItsStatusIfItEndsBeforeItIsStopped) {
  Process shell{{"sh", "-c", "exit 3"}};
  const std::string state = "/proc/" + std::to_string(shell.pid()) + "/stat";
  ASSERT_TRUE(eventually([&] { return read_file(state).find(") Z ") != std::string::npos; }));
  shell.stop();
  EXPECT_EQ(shell.finish().status, 3);
}

}  // namespace
}  // namespace runnel::test
