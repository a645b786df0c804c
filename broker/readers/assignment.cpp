#include "broker/readers/assignment.h"

#include <algorithm>

namespace runnel::broker {
namespace {

class TopicBalancer {
 public:
  TopicBalancer(Share& share, Totals& totals) : share_{share}, totals_{totals} {
    for (const auto& [member, willing] : share.willing) members_.push_back({member, &willing, {}});
    for (std::uint32_t partition = 0; partition < share.owners.size(); ++partition) {
      const auto owner = std::ranges::find(members_, share.owners[partition], &Member::id);
      share.owners[partition] = nobody;
      if (owner != members_.end() && (*owner->willing)[partition]) give(partition, *owner);
    }
  }

  void place_orphans() {
    for (std::uint32_t partition = 0; partition < share_.owners.size(); ++partition) {
      if (share_.owners[partition] != nobody) continue;
      Member* lightest = nullptr;
      for (Member& member : members_) {
        if ((*member.willing)[partition] &&
            (lightest == nullptr || load(member) < load(*lightest))) {
          lightest = &member;
        }
      }
      if (lightest != nullptr) give(partition, *lightest);
    }
  }

  /// Moves one partition from a heavy member to a light one, if that makes things more even.
  bool move_one() {
    std::ranges::sort(members_, {},
                      [this](const Member& member) { return std::pair{load(member), member.id}; });
    for (std::size_t rank = members_.size(); rank > 0; --rank) {
      Member* const donor = &members_[rank - 1];
      for (Member& taker : members_) {
        if (!is_worth_moving(*donor, taker)) break;
        const auto partition = std::ranges::find_if(
            donor->owned, [&](std::uint32_t candidate) { return (*taker.willing)[candidate]; });
        if (partition == donor->owned.end()) continue;
        give(*partition, taker);
        donor->owned.erase(partition);
        --totals_[donor->id];
        return true;
      }
    }
    return false;
  }

 private:
  struct Member {
    ClientId id;
    const std::vector<bool>* willing;
    /// The partition that it got last is the first to be passed on, since one that has only just
    /// come costs no further move.
    std::vector<std::uint32_t> owned;
  };

  std::pair<std::size_t, std::size_t> load(const Member& member) {
    return {member.owned.size(), totals_[member.id]};
  }

  bool is_worth_moving(const Member& donor, const Member& taker) {
    return donor.owned.size() > taker.owned.size() + 1 ||
           (donor.owned.size() > taker.owned.size() && totals_[donor.id] > totals_[taker.id] + 1);
  }

  void give(std::uint32_t partition, Member& member) {
    share_.owners[partition] = member.id;
    member.owned.insert(member.owned.begin(), partition);
    ++totals_[member.id];
  }

  Share& share_;
  Totals& totals_;
  std::vector<Member> members_;
};

}  // namespace

void balance(std::vector<Share>& topics, Totals totals) {
  std::vector<TopicBalancer> balancers;
  balancers.reserve(topics.size());
  for (Share& share : topics) balancers.emplace_back(share, totals);
  for (TopicBalancer& balancer : balancers) balancer.place_orphans();
  // Each move evens out a topic, or the totals at no cost to any topic, so this ends.
  for (bool moved = true; moved;) {
    moved = false;
    for (TopicBalancer& balancer : balancers) {
      while (balancer.move_one()) moved = true;
    }
  }
}

}  // namespace runnel::broker
