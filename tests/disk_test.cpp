// The contract of the file seam. RUNNEL_IO and RUNNEL_ACCESS pick the implementation.
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>

#include "tests/support/segment_fixture.h"

namespace runnel::test {
namespace {

class DiskContract : public testing::Test {
 protected:
  void wait_for(const std::function<void(DiskDone)>& start) {
    loop->await<std::monostate>([&](const auto& done) {
      start([done](const Status& failure) { failure ? done(*failure) : done(std::monostate{}); });
    });
  }

  TemporaryDirectory directory{std::filesystem::temp_directory_path(), "runnel-disk"};
  std::filesystem::path path = directory.path() / "file";
  std::unique_ptr<LoopThread> loop = LoopThread::start(IoBackend::automatic);
};

using SegmentContract = SegmentTest;

TEST_F(SegmentContract, ManyWritesInFlightAllLand) {
  const std::string text = as_lines(numbered(0, 1000));
  std::size_t left = text.size();
  const SegmentName name = new_segment();
  client->loop().await<std::monostate>([&](const auto& done) {
    const auto file = segments().create(name);
    for (std::size_t at = text.size(); at-- > 0;) {
      file->write(FilePosition{at}, {&text[at], 1}, [&, file, done](const Status& failure) {
        EXPECT_FALSE(failure);
        if (--left == 0) file->sync(reporting_to(done));
      });
    }
  });
  EXPECT_EQ(read_file(path_of(name)), text);
}

TEST_F(SegmentContract, ReadIsShortOnlyAtTheEndAndWorksPastFourGiB) {
  const SegmentName name = announced_segment();
  const FilePosition far{5_GiB};
  std::fstream{path_of(name), std::ios::in | std::ios::out}.seekp(5_GiB) << "abcdef";
  EXPECT_EQ(read(name, far + 2, 10), "cdef");
  EXPECT_EQ(read(name, far + 7, 10), "");
}

TEST_F(SegmentContract, LargeTransfersArriveWhole) {
  std::string bytes;
  for (std::uint32_t number = 0; bytes.size() < 15_MiB; ++number)
    bytes += std::to_string(number) + std::string(500, 'x');
  const SegmentName written = new_segment();
  create_with(written, bytes);
  EXPECT_TRUE(read_file(path_of(written)) == bytes);
  const SegmentName name = announced_segment();
  write_file(path_of(name), bytes);
  EXPECT_TRUE(read(name, {}, 20_MiB) == bytes);
}

TEST_F(SegmentContract, SegmentIsCreatedOnceAndAMissingOneIsNamed) {
  const SegmentName name = new_segment();
  create_with(name, "first");
  EXPECT_THROW(create_with(name, "again"), Error);
  EXPECT_EQ(read_file(path_of(name)), "first");
  const SegmentName gone = announced_segment();
  std::filesystem::remove(path_of(gone));
  EXPECT_TRUE(fails_with(ErrorCode::damaged, [&] { read(gone, {}, 1); }, "missing"));
}

TEST_F(DiskContract, FileIsCreatedOnceAndRemovedAnyNumberOfTimes) {
  loop->run([&] { loop->disk().create(path); });
  EXPECT_TRUE(fails_with(
      ErrorCode::io_error, [&] { loop->run([&] { loop->disk().create(path); }); }, "exists"));
  for (int time = 0; time < 2; ++time) {
    wait_for([&](const DiskDone& done) { loop->disk().remove(directory.path(), {"file"}, done); });
    loop->run([&] { EXPECT_EQ(loop->disk().open(path), nullptr); });
  }
}

TEST_F(DiskContract, FailedWriteNamesTheFile) {
  write_file(path, "read-only");
  const auto write = [&](const DiskDone& done) {
    loop->disk().open(path)->write({}, std::string_view{"x"}, done);
  };
  EXPECT_TRUE(fails_with(ErrorCode::io_error, [&] { wait_for(write); }, path.native()));
}

void refuse_io_uring() {
  std::array<sock_filter, 4> filter{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                     {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_io_uring_setup},
                                     {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
                                     {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog rules{filter.size(), filter.data()};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &rules);
}

using Backends = StreamTest;

TEST_F(Backends, Fault11_RefusedIoUringFallsBackAndSaysSoOnce) {
  store({"one", "two"});
  // This program starts two I/O threads.
  const Finished result =
      run({"env", "RUNNEL_IO=", program("stream-consumer"), address, "t", scratch() / "copy"}, "",
          refuse_io_uring);
  EXPECT_THAT(split_lines(result.err),
              ElementsAre(HasSubstr("refuses io_uring"), "received 2 records"));
  EXPECT_EQ(read_file(scratch() / "copy"), "onetwo");
  EXPECT_EQ(run(command({"produce", "t"}), "three\n", refuse_io_uring).status, 0);
  EXPECT_THAT(stored(), ElementsAre("one", "two", "three"));
}

TEST_F(Backends, Fault11_WorksWithNoLockedMemory) {
  const auto forbid = [] {
    const rlimit none{0, 0};
    ::setrlimit(RLIMIT_MEMLOCK, &none);
    ::prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK);
  };
  const Finished result = run(command({"produce", "t"}), "line\n", forbid);
  EXPECT_EQ(result.status, 0);
  EXPECT_LE(split_lines(result.err).size(), 1);
  EXPECT_EQ(run(command({"consume", "t"}), "", forbid).out, "line\n");
}

TEST_F(Backends, Fault9_ShortWriteIsNotTakenForAWholeOne) {
  const auto cap_files = [] {
    const rlimit size{10'000, 10'000};
    ::setrlimit(RLIMIT_FSIZE, &size);
  };
  store({"before"});
  // The size limit cuts the write short, and fails the one for its remainder.
  EXPECT_TRUE(complains(
      run(command({"produce", "t", "--access", "direct"}), std::string(20'000, 'x'), cap_files), 1,
      "File too large"));
  EXPECT_THAT(stored(), ElementsAre("before"));
}

TEST_F(Backends, DefaultIsIoUring) {
  Process producer{{"env", "RUNNEL_IO=", "RUNNEL_ACCESS=", program("runnel"), "produce", "t",
                    "--print-acks", "--broker", address}};
  producer.feed("line\n");
  ASSERT_TRUE(eventually([&] { return producer.out() == "1\n"; }));
  if (producer.err().find("refuses io_uring") != std::string::npos) GTEST_SKIP() << producer.err();
  std::string submissions;
  for (const auto& entry :
       std::filesystem::directory_iterator{fmt::format("/proc/{}/fdinfo", producer.pid())}) {
    submissions += read_file(entry.path());
  }
  EXPECT_THAT(submissions, testing::ContainsRegex("SqTail:\\s*[1-9]"));
}

}  // namespace
}  // namespace runnel::test
