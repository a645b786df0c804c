#include "stream/os/loop_thread.h"

#include <sys/resource.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <deque>
#include <list>
#include <thread>

#include "stream/base/blocked_signals.h"
#include "stream/base/logging.h"
#include "stream/os/host_memory.h"
#include "stream/os/local_disk.h"
#include "stream/os/loop_turn.h"
#include "stream/os/tcp_endpoints.h"
#include "stream/os/tcp_socket.h"

namespace runnel {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t helper_threads = 2;
// More than one commit takes.
constexpr std::size_t most_tasks_per_loan = 16;

/// What a lent thread has yet to do.
struct Loan {
  const LoopThread* loop = nullptr;
  bool may_sync = false;
  std::deque<Task> tasks;
  Task sync;
  Task after_sync;
};
thread_local Loan* current_loan = nullptr;

// Past that limit a write raises SIGXFSZ, which only the loop's own thread has blocked.
bool has_file_size_limit() {
  rlimit size{};
  ::getrlimit(RLIMIT_FSIZE, &size);
  return size.rlim_cur != RLIM_INFINITY;
}

void log_unexpected(const std::exception& error) {
  log(LogLevel::error, "unexpected failure on the I/O thread: {}", error.what());
}

class AsioTimer final : public Timer {
 public:
  AsioTimer(asio::io_context& context, Task task)
      : timer_{context}, task_{std::make_shared<Task>(std::move(task))} {}

  // Asio cannot cancel a handler that it has queued already, so the handler checks for itself.
  void set(Instant time) override {
    timer_.expires_at(time);
    timer_.async_wait(in_turn([this, time, weak = std::weak_ptr{task_}](error_code cancelled) {
      const std::shared_ptr<Task> task = weak.lock();
      if (task && !cancelled && timer_.expiry() == time) (*task)();
    }));
  }

 private:
  asio::steady_timer timer_;
  std::shared_ptr<Task> task_;
};

class AsioLoop final : public LoopThread {
 public:
  explicit AsioLoop(IoBackend backend) {
    // When a ring is closed, the kernel interrupts a system call of the thread that made it.
    std::packaged_task<void()> open_disk{
        [this, backend] { disk_ = make_local_disk(*this, backend); }};
    std::future<void> opened = open_disk.get_future();
    const BlockedSignals blocked;
    thread_ = std::jthread{[this, open_disk = std::move(open_disk)]() mutable {
      pthread_setname_np(pthread_self(), "runnel-io");
      own_loop_turn = &turn_;
      open_disk();
      if (disk_) serve();
    }};
    opened.get();
  }
  ~AsioLoop() override { stop(); }

  void stop() override {
    context_.stop();
    if (thread_.joinable()) thread_.join();
  }

  [[nodiscard]] Instant now() const override { return std::chrono::steady_clock::now(); }
  [[nodiscard]] Timestamp wall_time() const override { return std::chrono::system_clock::now(); }
  asio::io_context& context() override { return context_; }
  Disk& disk() override { return *disk_; }
  void post(Task task) override {
    is_lent() ? current_loan->tasks.push_back(std::move(task)) : wake_for(std::move(task));
  }

  void lend_thread(Task task, Lending lending) override {
    if (own_loop_turn != nullptr || current_loan != nullptr || has_file_size_limit())
      return post(std::move(task));
    std::unique_lock turn{turn_, std::try_to_lock};
    if (!turn) return post(std::move(task));
    Loan loan{.loop = this, .may_sync = lending == Lending::for_one_sync};
    loan.tasks.push_back(std::move(task));
    run_lent(loan);
    if (!loan.sync) return;
    turn.unlock();
    loan.sync();
    turn.lock();
    loan.tasks.push_back(std::exchange(loan.after_sync, nullptr));
    run_lent(loan);
  }

  void on_own_thread(Task task) override { is_lent() ? wake_for(std::move(task)) : task(); }

  bool sync_on_lent_thread(const Task& work, const Task& done) override {
    if (!is_lent() || !std::exchange(current_loan->may_sync, false)) return false;
    current_loan->sync = work;
    current_loan->after_sync = done;
    return true;
  }

  void after(Duration delay, Task task) override {
    auto timer = std::make_unique<asio::steady_timer>(context_, delay);
    asio::steady_timer& waiting = *timer;
    waiting.async_wait(
        in_turn([timer = std::move(timer), task = std::move(task)](error_code) { task(); }));
  }

  std::unique_ptr<Timer> make_timer(Task task) override {
    return std::make_unique<AsioTimer>(context_, std::move(task));
  }

  void offload(Task work, Task done) override {
    // Helpers would inherit a lent thread's signals.
    if (is_lent()) return wake_for([this, work, done] { offload(work, done); });
    if (!helpers_) helpers_.emplace(helper_threads);
    asio::post(*helpers_, [this, work = std::move(work), done = std::move(done)]() mutable {
      std::exchange(work, nullptr)();
      post(std::move(done));
    });
  }

  std::shared_ptr<SharedMemory> make_shared_memory(std::size_t bytes) override {
    return make_host_memory(context_, bytes);
  }

  bool ask_for_view(const std::filesystem::path& path, ViewDone done) override {
    return ask_for_host_memory(context_, path, in_turn(std::move(done)));
  }

  void watch_eventfd(int fd, Task task) override {
    await_signal(
        watches_.emplace_back(asio::posix::stream_descriptor{context_, fd}, std::move(task)));
  }

  void connect(const Address& address,
               std::function<void(Result<std::shared_ptr<Socket>>)> done) override {
    connect_to_any(context_, address, in_turn(std::move(done)));
  }

  std::shared_ptr<Socket> adopt(int descriptor, bool ipv6) override {
    return make_tcp_socket({context_, ipv6 ? tcp::v6() : tcp::v4(), descriptor});
  }

  Address listen(const Address& address,
                 std::function<void(std::shared_ptr<Socket>)> on_accept) override {
    std::vector<tcp::acceptor> acceptors = listen_on_each(context_, address);
    Address first = address_of(acceptors.front().local_endpoint());
    const auto shared = std::make_shared<OnAccept>(std::move(on_accept));
    for (tcp::acceptor& acceptor : acceptors)
      accept(listeners_.emplace_back(std::move(acceptor), shared));
    return first;
  }

 private:
  using Watch = std::pair<asio::posix::stream_descriptor, Task>;
  using OnAccept = std::function<void(std::shared_ptr<Socket>)>;
  using Listener = std::pair<tcp::acceptor, std::shared_ptr<OnAccept>>;

  [[nodiscard]] bool is_lent() const {
    return current_loan != nullptr && current_loan->loop == this;
  }
  void wake_for(Task task) { asio::post(context_, in_turn(std::move(task))); }

  void run_lent(Loan& loan) {
    current_loan = &loan;
    for (std::size_t count = 0; !loan.tasks.empty(); ++count) {
      Task task = std::move(loan.tasks.front());
      loan.tasks.pop_front();
      try {
        count < most_tasks_per_loan ? task() : wake_for(std::move(task));
      } catch (const std::exception& error) {
        log_unexpected(error);
      }
    }
    current_loan = nullptr;
  }

  void serve() {
    const auto keep_running = asio::make_work_guard(context_);
    while (!context_.stopped()) {
      try {
        context_.run();
      } catch (const std::exception& error) {
        log_unexpected(error);
      }
    }
    // Closing would not free the port while a forked child has the socket too.
    for (Listener& listener : listeners_) ::shutdown(listener.first.native_handle(), SHUT_RDWR);
    listeners_.clear();
    if (helpers_) helpers_->join();
    disk_->drain();
  }

  void await_signal(Watch& watch) {
    watch.first.async_read_some(asio::buffer(signal_count_),
                                in_turn([this, &watch](error_code error, std::size_t) {
                                  if (error) return;
                                  await_signal(watch);
                                  watch.second();
                                }));
  }

  void accept(Listener& listener) {
    listener.first.async_accept(in_turn([this, &listener](error_code error, tcp::socket socket) {
      if (error) {
        // Most likely out of descriptors, where trying again at once would spin.
        log(LogLevel::warning, "cannot accept a connection: {}", error.message());
        after(250ms, [this, &listener] { accept(listener); });
        return;
      }
      accept(listener);
      (*listener.second)(make_tcp_socket(std::move(socket)));
    }));
  }

  std::mutex turn_;
  asio::io_context context_{1};
  std::optional<asio::thread_pool> helpers_;
  std::array<char, 8> signal_count_{};
  std::list<Watch> watches_;
  std::list<Listener> listeners_;
  std::unique_ptr<LocalDisk> disk_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<LoopThread> LoopThread::start(IoBackend backend) {
  try {
    return std::make_unique<AsioLoop>(backend);
  } catch (const std::runtime_error& error) {
    throw make_error(ErrorCode::io_error, "cannot start an I/O thread: {}", error.what());
  }
}

}  // namespace runnel
