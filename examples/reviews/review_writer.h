#pragma once

#include <runnel/pubsub/broker.h>

#include <filesystem>
#include <fstream>
#include <mutex>

#include "review.h"

/// Writes the reviews on one side of the cut-off. It is the same in this process and in another.
class ReviewWriter final : public runnel::pubsub::Subscriber<Review> {
 public:
  /// `side` is "old" or "new".
  ReviewWriter(const std::filesystem::path& directory, const std::string& side, std::int64_t cutoff)
      : path_{directory / (side + ".json")}, wants_new_{side == "new"}, cutoff_{cutoff} {
    file_.open(path_, std::ios::binary);
    check();
  }

  void on_event(const Review& review) override {
    if ((review.time >= cutoff_) != wants_new_) return;
    const std::lock_guard lock{mutex_};  // The unordered broker calls from several threads.
    file_ << review.line << '\n';
    check();
  }

  void on_shutdown() override {
    file_.close();
    check();
  }

 private:
  void check() const {
    if (!file_) throw std::system_error{errno, std::generic_category(), path_.native()};
  }

  std::filesystem::path path_;
  bool wants_new_;
  std::int64_t cutoff_;
  std::mutex mutex_;
  std::ofstream file_;
};
