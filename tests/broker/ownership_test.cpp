// Stores whose broker is an ordinary user, beside root and on volumes that belong to root.
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>

#include "tests/support/skip.h"
#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

namespace fs = std::filesystem;

constexpr uid_t service_user = 65534;

void become_service_user() {
  if (::setgroups(0, nullptr) != 0 || ::setgid(service_user) != 0 || ::setuid(service_user) != 0)
    ::_exit(126);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
}

class Ownership : public StreamTest {
 protected:
  void SetUp() override {
    if (::chown(scratch().c_str(), service_user, service_user) != 0 ||
        ::chown(scratch().c_str(), 0, 0) != 0) {
      return skip_outside_ci("this test needs root");
    }
    fs::permissions(scratch(), fs::perms{0755});
    // The build directory may be closed to other users.
    for (const char* name : {"broker-server", "runnel", "runnel-store"}) {
      fs::copy_file(program(name), scratch() / name);
      fs::permissions(scratch() / name, fs::perms{0755});
    }
  }

  static fs::path make_owned(const fs::path& path, uid_t user, gid_t group, mode_t mode) {
    create_directory(path);
    EXPECT_EQ(::chown(path.c_str(), user, group), 0);
    fs::permissions(path, static_cast<fs::perms>(mode));
    return path;
  }

  void make_home() const { make_owned(data(), service_user, service_user, 0700); }

  /// The default is how Kubernetes leaves it for a pod's fsGroup.
  static fs::path make_volume(const fs::path& path, mode_t mode = 02775) {
    make_owned(path, 0, service_user, mode);
    make_owned(path / "lost+found", 0, 0, 0700);
    return path;
  }

  [[nodiscard]] Strings serving(const fs::path& directory, Strings flags = {}) const {
    flags.insert(flags.begin(),
                 {scratch() / "broker-server", "--data", directory, "--listen", "127.0.0.1:0"});
    return flags;
  }

  testing::AssertionResult serve(const fs::path& directory, const Strings& flags = {}) {
    broker.reset();
    broker = std::make_unique<Process>(serving(directory, flags), become_service_user);
    if (!eventually([&] { return broker->out().ends_with('\n') || !broker->running(); }) ||
        !broker->running())
      return testing::AssertionFailure() << broker->err();
    address = printed_address("listening");
    return testing::AssertionSuccess();
  }

  Finished as_service(Strings arguments, std::string_view input = "") {
    arguments = command(arguments);
    arguments[0] = scratch() / "runnel";
    return run(arguments, input, become_service_user);
  }

  static Strings owned_by_root(const fs::path& directory) {
    Strings paths;
    for (const auto& entry : fs::recursive_directory_iterator{directory}) {
      struct stat facts{};
      if (::stat(entry.path().c_str(), &facts) == 0 && facts.st_uid == 0)
        paths.push_back(entry.path().lexically_relative(directory));
    }
    return paths;
  }
};

TEST_F(Ownership, TopicStaysReadableAfterRootWritesToIt) {
  make_home();
  ASSERT_TRUE(serve(data()));
  as_service({"produce", "t"}, "one\n");
  EXPECT_EQ(runnel({"produce", "t"}, "two\n").status, 0);
  EXPECT_EQ(runnel({"verify", data()}).status, 0);
  EXPECT_EQ(as_service({"consume", "t"}).out, "one\ntwo\n");
  EXPECT_THAT(owned_by_root(data()), IsEmpty());
}

TEST_F(Ownership, RootThatCannotGiveASegmentAwayIsRefused) {
  make_home();
  ASSERT_TRUE(serve(data()));
  const Finished result = run(command({"produce", "t", "--access", "direct"}), "x\n",
                              [] { ::prctl(PR_CAPBSET_DROP, CAP_CHOWN); });
  EXPECT_TRUE(complains(result, 1, "run as that user"));
  EXPECT_THAT(owned_by_root(data()), IsEmpty());
}

TEST_F(Ownership, BrokerThatRootRanLeavesTheStoreToItsOwner) {
  make_home();
  const Strings apart{"--catalog", scratch() / "catalog"};
  start_broker(apart);
  store({"by root"});
  broker->kill();
  EXPECT_THAT(owned_by_root(data()), IsEmpty());
  ASSERT_TRUE(serve(data(), apart));
  EXPECT_EQ(as_service({"produce", "t"}, "by its owner\n").status, 0);
  EXPECT_EQ(as_service({"consume", "t"}).out, "by root\nby its owner\n");
}

TEST_F(Ownership, BrokerThatRootRanOnAVolumeDoesNotLockOutTheStoresOwner) {
  ASSERT_TRUE(serve(make_volume(data())));
  address.clear();
  restart_broker();
  store({"by root"});
  ASSERT_TRUE(serve(data()));
  EXPECT_EQ(as_service({"consume", "t"}).out, "by root\n");
}

TEST_F(Ownership, RootsBackupAndSalvageBelongToTheStoresOwner) {
  make_home();
  ASSERT_TRUE(serve(data()));
  as_service({"produce", "t"}, "kept\n");
  broker->kill();
  for (const char* verb : {"backup", "salvage"}) {
    EXPECT_EQ(runnel({verb, data(), scratch() / verb}).status, 0);
    EXPECT_THAT(owned_by_root(scratch() / verb), IsEmpty());
    ASSERT_TRUE(serve(scratch() / verb));
    EXPECT_EQ(as_service({"consume", "t"}).out, "kept\n");
  }
  EXPECT_THAT(owned_by_root(data()), IsEmpty());
}

TEST_F(Ownership, SegmentThatBelongsToRootDoesNotStopTheBroker) {
  make_home();
  ASSERT_TRUE(serve(data()));
  Process dying{command({"produce", "t", "--print-acks"})};
  dying.feed("by root\n");
  ASSERT_TRUE(eventually([&] { return dying.out() == "1\n"; }));
  broker->kill();
  dying.kill();
  const fs::path file = segment_files().at(0);
  ASSERT_EQ(::chown(file.c_str(), 0, 0), 0);

  ASSERT_TRUE(serve(data(), {"--share-with-group"}));
  EXPECT_THAT(broker->err(), HasSubstr("sudo chown 65534"));
  EXPECT_TRUE(complains(as_service({"consume", "t"}), 1, "sudo chown 65534"));
  ASSERT_EQ(::chown(file.c_str(), service_user, service_user), 0);
  EXPECT_EQ(as_service({"consume", "t"}).out, "by root\n");
}

TEST_F(Ownership, RootOfAVolumeServesAsEveryKindOfDirectory) {
  const Strings flags{"--catalog", make_volume(scratch() / "catalog"), "--share-with-group"};
  ASSERT_TRUE(serve(make_volume(data(), 02770), flags));
  as_service({"produce", "t"}, "kept\n");
  const Finished backup = as_service({"backup", data(), make_volume(scratch() / "backup")});
  EXPECT_EQ(backup.status, 0) << backup.err;
  const Strings apart{"--catalog", make_volume(scratch() / "new-catalog")};
  const Finished salvage =
      as_service({"salvage", data(), make_volume(scratch() / "new"), apart[0], apart[1]});
  EXPECT_EQ(salvage.status, 0) << salvage.err;

  ASSERT_TRUE(serve(scratch() / "backup"));
  EXPECT_EQ(as_service({"consume", "t"}).out, "kept\n");
  ASSERT_TRUE(serve(scratch() / "new", apart));
  EXPECT_EQ(as_service({"consume", "t"}).out, "kept\n");
}

TEST_F(Ownership, StoreIsPrivateOnAVolumeThatOthersCanEnter) {
  ASSERT_TRUE(serve(make_volume(data())));
  for (const char* name : {"token", "run-id", "topics", "catalog.db", "catalog.db-wal"}) {
    EXPECT_EQ(fs::status(data() / name).permissions() & fs::perms{077}, fs::perms::none) << name;
  }
}

TEST_F(Ownership, VolumeThatCannotBeUsedIsRefusedWithWhatToDo) {
  const auto start = [&](const fs::path& directory, const Strings& flags = {}) {
    return run(serving(directory, flags), "", become_service_user);
  };
  const fs::path closed = make_volume(scratch() / "closed", 0755);
  make_home();
  EXPECT_TRUE(complains(start(closed), 1, "sudo chown 65534"));
  EXPECT_TRUE(complains(start(closed / "inside"), 1, "sudo chown 65534"));
  EXPECT_TRUE(complains(start(data(), {"--catalog", closed}), 1, "sudo chown 65534"));

  const fs::path open = make_volume(scratch() / "open", 0777);
  EXPECT_TRUE(complains(start(open), 1, "Name a directory inside it"));
  ASSERT_TRUE(serve(open / "runnel"));
  as_service({"produce", "t"}, "kept\n");
  for (const char* verb : {"backup", "salvage"})
    EXPECT_TRUE(complains(as_service({verb, open / "runnel", closed}), 1, "sudo chown 65534"));
}

}  // namespace
}  // namespace runnel::test
