#include "broker/readers/assignment.h"

#include <gmock/gmock.h>

#include <random>

namespace runnel::broker {
namespace {

std::map<ClientId, std::size_t> loads(const std::vector<Share>& topics) {
  std::map<ClientId, std::size_t> result;
  for (const Share& share : topics) {
    for (const auto& [member, willing] : share.willing)
      result[member] += std::ranges::count(share.owners, member);
  }
  return result;
}

std::size_t spread(const std::vector<Share>& topics) {
  const auto counts = loads(topics);
  const auto [least, most] =
      std::ranges::minmax_element(counts, {}, [](const auto& entry) { return entry.second; });
  return most->second - least->second;
}

TEST(Assignment, StaysEvenAndMovesOnlyWhatItMust) {
  std::mt19937 random{7};
  for (const std::size_t partitions : {1, 5, 16, 100}) {
    std::vector<Share> topics{{.owners = std::vector<ClientId>(partitions)}};
    Share& share = topics[0];
    for (std::uint64_t step = 1; step < 200; ++step) {
      const bool joins = share.willing.size() < 2 || random() % 2 == 0;
      const ClientId member = joins ? ClientId{step}
                                    : std::next(share.willing.begin(),
                                                static_cast<long>(random() % share.willing.size()))
                                          ->first;
      if (joins) share.willing[member].assign(partitions, true);
      if (!joins) share.willing.erase(member);
      const std::vector<ClientId> before = share.owners;
      balance(topics);
      ASSERT_LE(spread(topics), 1);
      for (std::size_t partition = 0; partition < partitions; ++partition) {
        ASSERT_TRUE(share.willing.contains(share.owners[partition]));
        if (share.owners[partition] != before[partition]) {
          ASSERT_EQ(joins ? share.owners[partition] : before[partition], member);
        }
      }
    }
  }
}

TEST(Assignment, ManySmallTopicsAreSharedToo) {
  std::vector<Share> topics(9, Share{.owners = {ClientId{1}}});
  for (Share& share : topics) {
    for (const std::uint64_t member : {1, 2, 3}) share.willing[ClientId{member}] = {true};
  }
  balance(topics);
  EXPECT_EQ(spread(topics), 0);
}

TEST(Assignment, MemberGetsOnlyPartitionsThatItAskedFor) {
  std::vector<Share> topics{
      {{{ClientId{1}, {true, false, false}}, {ClientId{2}, {true, true, false}}},
       {ClientId{2}, ClientId{2}, ClientId{2}}}};
  balance(topics);
  EXPECT_THAT(topics[0].owners, testing::ElementsAre(ClientId{1}, ClientId{2}, nobody));
}

}  // namespace
}  // namespace runnel::broker
