#include <fcntl.h>
#include <liburing.h>
#include <sys/eventfd.h>

#include <deque>
#include <unordered_map>

#include "stream/os/io_queue.h"

namespace runnel {
namespace {

constexpr unsigned ring_entries = 64;

class UringQueue final : public IoQueue {
 public:
  explicit UringQueue(LoopThread& loop) : loop_{loop} {
    if (const int result = io_uring_queue_init(ring_entries, &ring_, 0); result < 0) {
      throw refusal(-result);
    }
    try {
      require_operations();
      // A seccomp filter may let a ring be made, and not be entered.
      if (const int result = io_uring_get_events(&ring_); result < 0) throw refusal(-result);
      watch_completions();
    } catch (const Error&) {
      io_uring_queue_exit(&ring_);
      throw;
    }
  }
  UringQueue(const UringQueue&) = delete;
  UringQueue& operator=(const UringQueue&) = delete;
  ~UringQueue() override { io_uring_queue_exit(&ring_); }

  void submit(const IoRequest& request, Done done) override {
    backlog_.emplace_back(request, std::move(done));
    loop_.on_own_thread([this] { fill_ring(); });
  }

  void drain() override {
    for (std::size_t left = in_ring_.size() - (broken_ == 0 ? io_uring_sq_ready(&ring_) : 0);
         left > 0;) {
      io_uring_cqe* completion = nullptr;
      if (io_uring_wait_cqe(&ring_, &completion) < 0) continue;
      io_uring_cqe_seen(&ring_, completion);
      --left;
    }
  }

 private:
  static Error refusal(int errno_value) {
    return make_error(ErrorCode::io_error, "the kernel refuses io_uring ({})",
                      errno_text(errno_value));
  }

  void require_operations() {
    const std::unique_ptr<io_uring_probe, decltype(&io_uring_free_probe)> probe{
        io_uring_get_probe_ring(&ring_), io_uring_free_probe};
    for (const int operation :
         {IORING_OP_READ, IORING_OP_WRITE, IORING_OP_FSYNC, IORING_OP_SYNC_FILE_RANGE}) {
      if (!probe || io_uring_opcode_supported(probe.get(), operation) == 0)
        throw Error{ErrorCode::io_error,
                    "the kernel refuses io_uring (reads and writes need Linux 5.6)"};
    }
  }

  void watch_completions() {
    const int signal = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    const int result = signal < 0 ? -errno : io_uring_register_eventfd(&ring_, signal);
    if (result < 0) {
      if (signal >= 0) ::close(signal);
      throw refusal(-result);
    }
    loop_.watch_eventfd(signal, [this] { reap(); });
  }

  void fail(Done done) {
    loop_.post([done = std::move(done), result = broken_] { done(result); });
  }

  void fail_backlog() {
    for (auto& [request, done] : std::exchange(backlog_, {})) fail(std::move(done));
  }

  // The entries that the kernel did not take stay in the ring, so it is never submitted again.
  void give_up(int result) {
    broken_ = result;
    for (std::uint64_t ticket = last_ticket_ - io_uring_sq_ready(&ring_) + 1;
         ticket <= last_ticket_; ++ticket)
      fail(std::move(in_ring_.extract(ticket).mapped()));
    fail_backlog();
  }

  void fill_ring() {
    if (broken_ != 0) return fail_backlog();
    for (; !backlog_.empty() && in_ring_.size() < ring_entries; backlog_.pop_front()) {
      auto& [request, done] = backlog_.front();
      io_uring_sqe* entry = io_uring_get_sqe(&ring_);
      const auto size = static_cast<unsigned>(request.bytes.size());
      switch (request.kind) {
        case IoRequest::Kind::read:
          io_uring_prep_read(entry, request.fd, request.bytes.data(), size, request.position);
          break;
        case IoRequest::Kind::write:
          io_uring_prep_write(entry, request.fd, request.bytes.data(), size, request.position);
          break;
        case IoRequest::Kind::start_writeback:
          io_uring_prep_sync_file_range(entry, request.fd, size, request.position,
                                        SYNC_FILE_RANGE_WRITE);
          break;
        case IoRequest::Kind::sync:
          io_uring_prep_fsync(entry, request.fd, IORING_FSYNC_DATASYNC);
          break;
      }
      entry->user_data = ++last_ticket_;
      in_ring_.emplace(last_ticket_, std::move(done));
    }
    if (io_uring_sq_ready(&ring_) == 0) return;
    const int result = io_uring_submit(&ring_);
    if (result < 0 && result != -EAGAIN && result != -ENOMEM && result != -EBUSY &&
        result != -EINTR)
      return give_up(result);
    // A kernel that is short of memory leaves entries in the ring.
    if (io_uring_sq_ready(&ring_) > 0) loop_.after(1ms, [this] { fill_ring(); });
  }

  void reap() {
    io_uring_cqe* completion = nullptr;
    // Callbacks submit more, and cached reads complete at once: a bound keeps the loop turning.
    // Whatever completes during this call signals the eventfd again.
    for (unsigned left = ring_entries; left > 0 && io_uring_peek_cqe(&ring_, &completion) == 0;
         --left) {
      const int result = completion->res;
      const auto finished = in_ring_.extract(completion->user_data);
      io_uring_cqe_seen(&ring_, completion);
      finished.mapped()(result);
    }
    fill_ring();
  }

  LoopThread& loop_;
  io_uring ring_{};
  std::deque<std::pair<IoRequest, Done>> backlog_;
  std::unordered_map<std::uint64_t, Done> in_ring_;
  std::uint64_t last_ticket_ = 0;
  /// Minus the errno with which the kernel has refused a submission for good.
  int broken_ = 0;
};

}  // namespace

std::unique_ptr<IoQueue> make_uring_queue(LoopThread& loop) {
  return std::make_unique<UringQueue>(loop);
}

}  // namespace runnel
