#include <runnel/pubsub/local_brokers.h>

#include <future>
#include <latch>
#include <numeric>

#include "tests/support/stream_fixture.h"

namespace runnel::test {
namespace {

using IntBroker = pubsub::Broker<int>;
using Numbers = std::vector<int>;
using testing::UnorderedElementsAre;

class Recorder : public pubsub::Subscriber<int> {
 public:
  void on_event(const int& item) override {
    const std::lock_guard lock{mutex_};
    items_.push_back(item);
  }
  void on_shutdown() override { on_event(-1); }
  Numbers items() {
    const std::lock_guard lock{mutex_};
    return items_;
  }

 private:
  std::mutex mutex_;
  Numbers items_;
};

class EachBroker : public testing::TestWithParam<std::string> {
 protected:
  static std::unique_ptr<IntBroker> make(const pubsub::DispatchOptions& options = {.capacity = 2,
                                                                                   .threads = 3}) {
    using namespace pubsub;
    if (GetParam() == "sync")
      return std::make_unique<SynchronousOrderedDispatchBroker<int>>(options);
    if (GetParam() == "ordered") return std::make_unique<AsyncOrderedDispatchBroker<int>>(options);
    return std::make_unique<AsyncUnorderedDispatchBroker<int>>(options);
  }

  Recorder first;
  Recorder second;
  std::unique_ptr<IntBroker> bus = make();
};

INSTANTIATE_TEST_SUITE_P(Typed, EachBroker, testing::Values("sync", "ordered", "unordered"),
                         [](const auto& test) { return test.param; });

TEST_P(EachBroker, ShutdownWaitsForEveryItemOfEveryPublisherAndThenRefuses) {
  bus->subscribe(first);
  bus->subscribe(second);
  {
    std::array<std::jthread, 4> publishers;
    for (int index = 0; index < 4; ++index) {
      publishers.at(index) = std::jthread{[this, index] {
        for (int item = index; item < 2000; item += 4) bus->publish(item);
      }};
    }
  }
  bus->shutdown();
  EXPECT_TRUE(fails_with(ErrorCode::closed, [&] { bus->publish(0); }));
  Numbers items = first.items();
  EXPECT_EQ(items.back(), -1);
  EXPECT_EQ(second.items().size(), items.size());
  if (GetParam() != "unordered") {
    EXPECT_EQ(second.items(), items);
    Numbers of_one;
    std::ranges::copy_if(items, std::back_inserter(of_one), [](int item) { return item % 4 == 1; });
    EXPECT_TRUE(std::ranges::is_sorted(of_one));
  }
  Numbers all(2001);
  std::iota(all.begin(), all.end(), -1);
  std::ranges::sort(items);
  EXPECT_EQ(items, all);
}

TEST_P(EachBroker, SubscriberGetsOnlyWhatIsPublishedWhileItIsSubscribed) {
  bus->publish(1);
  const pubsub::Subscription subscription = bus->subscribe(first);
  bus->publish(2);
  ASSERT_TRUE(eventually([&] { return !first.items().empty(); }));
  subscription.end();
  bus->publish(3);
  bus.reset();
  subscription.end();
  EXPECT_THAT(first.items(), ElementsAre(2));
}

TEST_P(EachBroker, ThrowingSubscriberCostsNoItemAndShutdownSaysSo) {
  std::atomic<int> calls = 0;
  bus->subscribe([&](int) {
    ++calls;
    throw std::range_error{"no"};
  });
  bus->subscribe(first);
  bus->publish(1);
  bus->publish(2);
  EXPECT_THROW(bus->shutdown(), std::range_error);
  EXPECT_THAT(first.items(), UnorderedElementsAre(1, 2, -1));
  EXPECT_EQ(calls, 2);
}

TEST_P(EachBroker, HandlerTakesWhatSubscribersThrow) {
  std::atomic<int> handled = 0;
  bus = make({.on_error = [&](const std::exception_ptr&) { ++handled; }});
  bus->subscribe([](int) { throw std::range_error{"no"}; });
  bus->publish(1);
  bus->shutdown();
  EXPECT_EQ(handled, 1);
}

TEST_P(EachBroker, SubscriberMayPublishPastAFullQueueSubscribeAndEndItself) {
  pubsub::Subscription own;
  own = bus->subscribe([&](int item) {
    if (item != 0) return;
    bus->subscribe(second);
    own.end();
    for (int more = 1; more <= 50; ++more) bus->publish(more);
  });
  bus->subscribe(first);
  bus->publish(0);
  ASSERT_TRUE(eventually([&] { return first.items().size() == 51; }));
  bus->shutdown();
  EXPECT_EQ(second.items().size(), 51);
  EXPECT_THAT(second.items(), testing::Not(testing::Contains(0)));
  if (GetParam() != "unordered") {
    EXPECT_EQ(first.items().front(), 0);
  }
}

TEST_P(EachBroker, ShutdownFromInsideRefusesNewItemsAndLosesNone) {
  std::latch inside{1};
  bus->subscribe([&](int item) {
    if (item != 1) return;
    bus->publish(2);
    bus->shutdown();
    EXPECT_TRUE(fails_with(ErrorCode::closed, [&] { bus->publish(3); }));
    inside.count_down();
  });
  bus->subscribe(first);
  bus->publish(1);
  inside.wait();
  bus->shutdown();
  EXPECT_THAT(first.items(), UnorderedElementsAre(1, 2, -1));
}

TEST_P(EachBroker, TwoBrokersThatFeedEachOtherDoNotDeadlock) {
  const std::unique_ptr<IntBroker> other = make();
  std::atomic<int> leaves = 0;
  const auto doubling_into = [&](IntBroker& target) {
    return [&](int depth) {
      if (depth == 0) return static_cast<void>(++leaves);
      target.publish(depth - 1);
      target.publish(depth - 1);
    };
  };
  bus->subscribe(doubling_into(*other));
  other->subscribe(doubling_into(*bus));
  const std::jthread elsewhere{[&] { other->publish(9); }};
  bus->publish(9);
  EXPECT_TRUE(eventually([&] { return leaves == 1024; }));
  bus->shutdown();
  other->shutdown();
}

TEST(SynchronousBroker, PublishReturnsAfterAllSubscribersAndItemsDoNotInterleave) {
  pubsub::SynchronousOrderedDispatchBroker<int> bus;
  Numbers calls;
  std::array<int, 2> finished{};
  bus.subscribe([&](int item) { calls.push_back(item); });
  bus.subscribe([&](int item) {
    calls.push_back(item);
    ++finished.at(item);
  });
  const auto publish = [&](int item) {
    for (int count = 1; count <= 1000; ++count) {
      bus.publish(item);
      ASSERT_EQ(finished.at(item), count);
    }
  };
  std::jthread other{publish, 0};
  publish(1);
  other.join();
  for (std::size_t at = 0; at < calls.size(); at += 2) ASSERT_EQ(calls[at], calls[at + 1]);
}

TEST(AsyncBrokers, PublishReturnsAtOnceUntilTheQueueIsFull) {
  pubsub::AsyncOrderedDispatchBroker<int> bus{{.capacity = 3}};
  std::latch gate{1};
  std::atomic<int> published = 0;
  Numbers seen;
  bus.subscribe([&](int item) {
    gate.wait();
    seen.push_back(item);
    EXPECT_LE(published, item + 4);
  });
  std::jthread publisher{[&] {
    for (; published < 100; ++published) bus.publish(published);
  }};
  ASSERT_TRUE(eventually([&] { return published == 4; }));
  gate.count_down();
  publisher.join();
  bus.shutdown();
  EXPECT_EQ(seen.size(), 100);
}

TEST(AsyncBrokers, UnorderedOneDeliversOnSeveralThreadsAtOnce) {
  pubsub::AsyncUnorderedDispatchBroker<std::unique_ptr<int>> bus{{.threads = 3}};
  std::atomic<int> inside = 0;
  bus.subscribe([&](const std::unique_ptr<int>& item) {
    inside += *item;
    EXPECT_TRUE(eventually([&] { return inside == 3; }));
  });
  for (int count = 0; count < 3; ++count) bus.publish(std::make_unique<int>(1));
  bus.shutdown();
  EXPECT_EQ(inside, 3);
}

}  // namespace
}  // namespace runnel::test
