#include "async/waiting.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "stream/base/logging.h"

namespace runnel::async {

namespace asio = boost::asio;

Async<> Waiter::sleep_until(Instant deadline) {
  if (cancelled_) co_return;
  timer_.expires_at(deadline);
  boost::system::error_code woken;
  co_await timer_.async_wait(asio::redirect_error(asio::use_awaitable, woken));
}

Async<> Turn::give_way() {
  const asio::any_io_executor executor = co_await asio::this_coro::executor;
  co_await asio::post(executor, asio::use_awaitable);
  end_ = now() + length;
}

Async<> WaitList::wait() {
  Waiter waiter{co_await asio::this_coro::executor};
  co_await wait(waiter, Instant::max());
}

Async<> WaitList::wait(Waiter& waiter, Instant deadline) {
  const Ticket ticket{*this, waiter};
  co_await waiter.sleep_until(deadline);
}

void WaitList::notify_one() {
  if (waiting_.empty()) return;
  const Place first = waiting_.front();
  first.home->splice(first.home->end(), waiting_, waiting_.begin());
  first.waiter->wake();
}

void WaitList::notify_all() {
  while (!waiting_.empty()) notify_one();
}

// The lock passes straight to the next in line, so that no newcomer overtakes it.
void Mutex::Unlock::operator()(Mutex* mutex) const {
  mutex->held_ = !mutex->waiting_.empty();
  mutex->waiting_.notify_one();
}

Async<Mutex::Lock> Mutex::lock() {
  if (std::exchange(held_, true)) co_await waiting_.wait();
  co_return Lock{this};
}

void TaskGroup::spawn(Async<> task) {
  ++running_;
  asio::co_spawn(executor_, std::move(task), [this](const std::exception_ptr& failure) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const std::exception& error) {
      log(LogLevel::error, "a task of the gateway failed: {}", escape(error.what()));
    }
    if (--running_ == 0) ended_.notify_all();
  });
}

Async<> TaskGroup::join() {
  while (running_ > 0) co_await ended_.wait();
}

}  // namespace runnel::async
