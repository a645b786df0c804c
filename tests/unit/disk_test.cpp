// The contract of the file seam. RUNNEL_IO and RUNNEL_ACCESS pick the implementation.
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>

#include "tests/support/segment_fixture.h"
#include "tests/support/skip.h"

namespace runnel::test {
namespace {

// A write of up to 32 KiB is made on the spot. A larger one goes to the ring or to a helper thread.
constexpr std::size_t queued_bytes = 40_KiB;

class DiskContract : public testing::Test {
 protected:
  void wait_for(const std::function<void(DiskDone)>& start) { loop->await<void>(start); }

  TemporaryDirectory directory{std::filesystem::temp_directory_path(), "runnel-disk"};
  std::filesystem::path path = directory.path() / "file";
  std::unique_ptr<LoopThread> loop = LoopThread::start(IoBackend::automatic);
};

using SegmentContract = SegmentTest;

TEST_F(SegmentContract, ManyWritesInFlightAllLand) {
  // More than the ring holds, with writes of one byte between them.
  Strings pieces;
  for (const std::string& number : numbered(0, 300)) {
    pieces.push_back(std::string(queued_bytes, '.') + number);
    pieces.emplace_back("\n");
  }
  std::string text;
  for (const std::string& piece : pieces) text += piece;
  std::size_t left = pieces.size();
  const SegmentName name = new_segment();
  client->loop().await<void>([&](const auto& done) {
    const auto file = segments().create(name, 0);
    std::size_t at = 0;
    for (const std::string& piece : pieces) {
      file->write(FilePosition{at}, piece, [&, file, done](const Result<>& written) {
        EXPECT_TRUE(written);
        if (--left == 0) file->sync(done);
      });
      at += piece.size();
    }
  });
  EXPECT_TRUE(read_file(path_of(name)) == text);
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
  for (const std::string& bytes : {std::string{"x"}, std::string(queued_bytes, 'x')}) {
    const auto write = [&](const DiskDone& done) {
      loop->disk().open(path)->write({}, bytes, done);
    };
    EXPECT_TRUE(fails_with(
        ErrorCode::io_error, [&] { wait_for(write); }, path.native()))
        << bytes.size();
  }
}

TEST_F(DiskContract, EndOfALoopInterruptsNoCallOfTheThreadThatStartedIt) {
  const Descriptor nothing{::epoll_create1(EPOLL_CLOEXEC)};
  loop.reset();
  // The kernel takes a ring down in the background, and gives no sign when it has.
  epoll_event event{};
  EXPECT_EQ(::epoll_wait(nothing.get(), &event, 1, 500), 0) << errno_text(errno);
}

/// Makes a system call fail when its second argument is at least `least`.
void refuse_call(std::uint32_t call, std::uint32_t least, std::uint32_t error) {
  std::array<sock_filter, 6> filter{
      {{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
       {BPF_JMP | BPF_JEQ | BPF_K, 0, 3, call},
       {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, args[1])},
       {BPF_JMP | BPF_JGE | BPF_K, 0, 1, least},
       {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | error},
       {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog rules{filter.size(), filter.data()};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &rules);
}

void refuse_io_uring() { refuse_call(SYS_io_uring_setup, 0, EPERM); }

class Backends : public StreamTest {
 protected:
  Finished produce_by_default(std::string_view input, const std::function<void()>& prepare) {
    return run({"env", "RUNNEL_IO=", "RUNNEL_ACCESS=", program("runnel"), "produce", "t",
                "--broker", address},
               input, prepare);
  }
};

TEST_F(Backends, RingThatCannotReadOrWriteOrBeEnteredIsNotUsed) {
  // As before Linux 5.6, which brought reads, writes and the probe for them.
  const auto old_kernel =
      +[] { refuse_call(SYS_io_uring_register, IORING_REGISTER_PROBE, EINVAL); };
  const auto no_entry = +[] { refuse_call(SYS_io_uring_enter, 0, EPERM); };
  for (const auto prepare : {old_kernel, no_entry}) {
    const Finished result = produce_by_default("line\n", prepare);
    EXPECT_EQ(result.status, 0);
    EXPECT_THAT(result.err, HasSubstr("using pwrite"));
  }
  EXPECT_THAT(stored(), ElementsAre("line", "line"));
}

TEST_F(Backends, RefusedSubmissionIsAnErrorAndNotAHang) {
  const Finished result =
      produce_by_default("line\n", [] { refuse_call(SYS_io_uring_enter, 1, EPERM); });
  if (result.err.find("refuses io_uring") != std::string::npos) return skip_outside_ci(result.err);
  EXPECT_TRUE(complains(result, 1, "Operation not permitted"));
  EXPECT_THAT(stored(), IsEmpty());
}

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
  for (const std::size_t bytes : {std::size_t{20'000}, 2 * queued_bytes}) {
    EXPECT_TRUE(complains(
        run(command({"produce", "t", "--access", "direct"}), std::string(bytes, 'x'), cap_files), 1,
        "File too large"))
        << bytes;
  }
  EXPECT_THAT(stored(), ElementsAre("before"));
}

TEST_F(Backends, DefaultIsIoUring) {
  Process producer{{"env", "RUNNEL_IO=", "RUNNEL_ACCESS=", program("runnel"), "produce", "t",
                    "--print-acks", "--broker", address}};
  producer.feed("line\n");
  ASSERT_TRUE(eventually([&] { return producer.out() == "1\n"; }));
  if (producer.err().find("refuses io_uring") != std::string::npos)
    return skip_outside_ci(producer.err());
  std::string submissions;
  for (const auto& entry :
       std::filesystem::directory_iterator{fmt::format("/proc/{}/fdinfo", producer.pid())}) {
    submissions += read_file(entry.path());
  }
  EXPECT_THAT(submissions, testing::ContainsRegex("SqTail:\\s*[1-9]"));
}

}  // namespace
}  // namespace runnel::test
