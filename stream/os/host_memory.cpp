#include "stream/os/host_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "stream/base/descriptor.h"
#include "stream/base/small_files.h"

namespace runnel {
namespace {

namespace asio = boost::asio;
namespace fs = std::filesystem;
using boost::system::error_code;

// Its writer may be stopped, and the file has the same bytes.
constexpr Duration answer_timeout = 50ms;
constexpr std::size_t large_page_bytes = 2_MiB;

/// A socket's address is too short for most paths.
asio::local::stream_protocol::endpoint address_through(const Descriptor& fd,
                                                       std::string_view rest = "") {
  return fmt::format("/proc/self/fd/{}{}", fd.get(), rest);
}

Descriptor new_local_socket() {
  return Descriptor{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

/// One byte, with one descriptor.
struct DescriptorMessage {
  DescriptorMessage() = default;
  DescriptorMessage(const DescriptorMessage&) = delete;
  DescriptorMessage& operator=(const DescriptorMessage&) = delete;
  ~DescriptorMessage() = default;

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_LEN(sizeof(int))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

void send_descriptor(int socket, int fd) {
  DescriptorMessage message;
  cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  ::sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

Descriptor receive_descriptor(int socket) {
  DescriptorMessage message;
  int fd = -1;
  if (::recvmsg(socket, &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) == 1) {
    const cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS)
      std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  }
  return Descriptor{fd};
}

class Mapping final : public MemoryView {
 public:
  // It starts on a large page, so that it can be made of those.
  Mapping(const Descriptor& fd, std::size_t size, int protection)
      : reserved_bytes_{size + large_page_bytes},
        reserved_{::mmap(nullptr, reserved_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)} {
    void* start = reserved_;
    std::size_t room = reserved_bytes_;
    if (reserved_ != MAP_FAILED &&
        ::mmap(std::align(large_page_bytes, size, start, room), size, protection,
               MAP_SHARED | MAP_FIXED, fd.get(), 0) != MAP_FAILED)
      span = {static_cast<char*>(start), size};
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() override {
    if (reserved_ != MAP_FAILED) ::munmap(reserved_, reserved_bytes_);
  }
  [[nodiscard]] std::span<const char> bytes() const override { return span; }

  /// Empty if it failed.
  std::span<char> span;

 private:
  std::size_t reserved_bytes_;
  void* reserved_;
};

class MemoryOffer final : public Offer, public std::enable_shared_from_this<MemoryOffer> {
 public:
  MemoryOffer(asio::io_context& context, fs::path path, std::shared_ptr<const Descriptor> memory)
      : listener_{context}, path_{std::move(path)}, memory_{std::move(memory)} {}
  MemoryOffer(const MemoryOffer&) = delete;
  MemoryOffer& operator=(const MemoryOffer&) = delete;
  ~MemoryOffer() override { ::unlink(path_.c_str()); }

  [[nodiscard]] bool stands() const override {
    struct stat facts{};
    // By name, since someone may have made another link to it.
    return ::fstatat(directory_.get(), name_.c_str(), &facts, AT_SYMLINK_NOFOLLOW) == 0 &&
           facts.st_ino == inode_;
  }

  bool listen() {
    directory_ = Descriptor{::open(path_.parent_path().c_str(), O_PATH | O_CLOEXEC)};
    const auto address = address_through(directory_, '/' + name_);
    struct stat own{};
    struct stat parent{};
    Descriptor socket = new_local_socket();
    if (::fstat(directory_.get(), &parent) != 0 ||
        ::bind(socket.get(), address.data(), static_cast<socklen_t>(address.size())) != 0)
      return false;
    // To connect takes the right to write. Nobody can before listen().
    const mode_t readers = parent.st_mode & (S_IRUSR | S_IRGRP);
    hand_over(path_, parent);
    if (::fchmodat(AT_FDCWD, path_.c_str(), readers | readers >> 1, AT_SYMLINK_NOFOLLOW) != 0 ||
        ::lstat(path_.c_str(), &own) != 0 || ::listen(socket.get(), SOMAXCONN) != 0)
      return false;
    inode_ = own.st_ino;
    error_code failure;
    std::ignore = listener_.assign(socket.get(), failure);
    if (failure) return false;
    socket.release();
    await_reader();
    return true;
  }

 private:
  void await_reader() {
    listener_.async_wait(asio::posix::stream_descriptor::wait_read,
                         [weak = weak_from_this()](error_code error) {
                           if (const auto self = weak.lock(); self && !error) self->serve_readers();
                         });
  }

  void serve_readers() {
    while (const Descriptor reader{
        ::accept4(listener_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC)})
      send_descriptor(reader.get(), memory_->get());
    // Out of descriptors, it would spin. Readers are then refused, and take the file.
    errno == EAGAIN ? await_reader() : listener_.close();
  }

  asio::posix::stream_descriptor listener_;
  fs::path path_;
  std::string name_ = path_.filename();
  Descriptor directory_;
  ino_t inode_ = 0;
  std::shared_ptr<const Descriptor> memory_;
};

class HostMemory final : public SharedMemory {
 public:
  HostMemory(asio::io_context& context, std::shared_ptr<const Descriptor> fd, std::size_t size)
      : context_{context}, fd_{std::move(fd)}, mapping_{*fd_, size, PROT_READ | PROT_WRITE} {}

  [[nodiscard]] std::span<const char> bytes() const override { return mapping_.span; }
  std::span<char> writable_bytes() override { return mapping_.span; }
  std::shared_ptr<Offer> offer_at(const fs::path& path) override {
    const auto offer = std::make_shared<MemoryOffer>(context_, path, fd_);
    return offer->listen() ? offer : nullptr;
  }

  // The kernel pins each page of a direct write, so large ones are quicker.
  void prepare_up_to(std::size_t end) override {
    constexpr int madv_collapse = 25;  // Linux 6.1
    for (; prepared_ < end; prepared_ += large_page_bytes) {
      // Only a range that has a page already is made one.
      ::madvise(&mapping_.span[prepared_], 1, MADV_POPULATE_WRITE);
      ::madvise(&mapping_.span[prepared_], large_page_bytes, madv_collapse);
    }
  }

 private:
  asio::io_context& context_;
  std::shared_ptr<const Descriptor> fd_;
  Mapping mapping_;
  std::size_t prepared_ = 0;
};

// Memory that could shrink would end this process with SIGBUS.
std::shared_ptr<const MemoryView> view_of(const Descriptor& fd) {
  const int seals = ::fcntl(fd.get(), F_GET_SEALS);
  struct stat facts{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(fd.get(), &facts) != 0) return nullptr;
  return std::make_shared<Mapping>(fd, facts.st_size, PROT_READ);
}

}  // namespace

std::shared_ptr<SharedMemory> make_host_memory(asio::io_context& context, std::size_t bytes) {
  const auto fd =
      std::make_shared<Descriptor>(::memfd_create("runnel-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (::ftruncate(fd->get(), static_cast<off_t>(bytes)) != 0) return nullptr;
  const auto memory = std::make_shared<HostMemory>(context, fd, bytes);
  const std::span<char> mapped = memory->writable_bytes();
  // A forked child that used its parent's writer would spoil records ahead of their checksum.
  ::madvise(mapped.data(), mapped.size(), MADV_DONTFORK);
  // The mapping that exists stays the only way to write.
  constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL;
  return !memory->bytes().empty() && ::fcntl(fd->get(), F_ADD_SEALS, seals) == 0 ? memory : nullptr;
}

bool ask_for_host_memory(asio::io_context& context, const fs::path& path,
                         EventLoop::ViewDone done) {
  const Descriptor place{::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)};
  if (!place) return false;
  const auto address = address_through(place);
  Descriptor socket = new_local_socket();
  if (::connect(socket.get(), address.data(), static_cast<socklen_t>(address.size())) != 0)
    return false;
  const auto line = std::make_shared<asio::posix::stream_descriptor>(context);
  error_code failure;
  std::ignore = line->assign(socket.get(), failure);
  if (failure) return false;
  socket.release();
  const auto timer = std::make_shared<asio::steady_timer>(context, answer_timeout);
  timer->async_wait([line](error_code) { line->cancel(); });
  line->async_wait(asio::posix::stream_descriptor::wait_read,
                   [line, timer, done = std::move(done)](error_code) {
                     timer->cancel();
                     done(view_of(receive_descriptor(line->native_handle())));
                   });
  return true;
}

}  // namespace runnel
