#include "stream/os/loop_thread.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <csignal>
#include <list>
#include <thread>

#include "stream/base/logging.h"
#include "stream/os/local_disk.h"
#include "stream/os/tcp_endpoints.h"
#include "stream/os/tcp_socket.h"

namespace runnel {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t helper_threads = 2;

class AsioLoop final : public LoopThread {
 public:
  explicit AsioLoop(IoBackend backend) {
    // When a ring is closed, the kernel interrupts a system call of the thread that made it.
    std::packaged_task<void()> open_disk{
        [this, backend] { disk_ = make_local_disk(*this, backend); }};
    std::future<void> opened = open_disk.get_future();
    // Signals are the application's business. Threads inherit the mask that they start with.
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    thread_ = std::jthread{[this, open_disk = std::move(open_disk)]() mutable {
      pthread_setname_np(pthread_self(), "runnel-io");
      open_disk();
      if (disk_) serve();
    }};
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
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
  void post(Task task) override { asio::post(context_, std::move(task)); }

  void after(Duration delay, Task task) override {
    auto timer = std::make_unique<asio::steady_timer>(context_, delay);
    asio::steady_timer& waiting = *timer;
    waiting.async_wait([timer = std::move(timer), task = std::move(task)](error_code) { task(); });
  }

  void offload(Task work, Task done) override {
    if (!helpers_) helpers_.emplace(helper_threads);
    asio::post(*helpers_, [this, work = std::move(work), done = std::move(done)]() mutable {
      std::exchange(work, nullptr)();
      post(std::move(done));
    });
  }

  void watch_eventfd(int fd, Task task) override {
    await_signal(
        watches_.emplace_back(asio::posix::stream_descriptor{context_, fd}, std::move(task)));
  }

  void connect(const Address& address,
               std::function<void(Result<std::shared_ptr<Socket>>)> done) override {
    connect_to_any(context_, address, std::move(done));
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

  void serve() {
    const auto keep_running = asio::make_work_guard(context_);
    while (!context_.stopped()) {
      try {
        context_.run();
      } catch (const std::exception& error) {
        log(LogLevel::error, "unexpected failure on the I/O thread: {}", error.what());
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
                                [this, &watch](error_code error, std::size_t) {
                                  if (error) return;
                                  await_signal(watch);
                                  watch.second();
                                });
  }

  void accept(Listener& listener) {
    listener.first.async_accept([this, &listener](error_code error, tcp::socket socket) {
      if (error) {
        // Most likely out of descriptors, where trying again at once would spin.
        log(LogLevel::warning, "cannot accept a connection: {}", error.message());
        after(250ms, [this, &listener] { accept(listener); });
        return;
      }
      accept(listener);
      (*listener.second)(make_tcp_socket(std::move(socket)));
    });
  }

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
