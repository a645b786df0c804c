#include <gtest/gtest.h>

#include "gateway/kafka/wire/record_batch.h"

namespace runnel::kafka {
namespace {

/// Records at the offsets 5 and 9.
std::string fetched_batch_up_to(Offset end) {
  OutgoingBatch batch{5, 0};
  batch.add(Record{.value = "a"}, 5);
  batch.add(Record{.value = "b"}, 9);
  return batch.finish(end);
}

TEST(KafkaBatch, IsStretchedOverAHoleBehindIt) {
  std::string batch = fetched_batch_up_to(10);
  EXPECT_TRUE(OutgoingBatch::stretch(batch, 20));
  EXPECT_EQ(batch, fetched_batch_up_to(20));
}

// Records may be committed behind a hole while the gateway looks for the batch to stretch over it.
TEST(KafkaBatch, IsNotShortenedByStretching) {
  std::string batch = fetched_batch_up_to(10);
  EXPECT_TRUE(OutgoingBatch::stretch(batch, 8));
  EXPECT_EQ(batch, fetched_batch_up_to(10));
}

}  // namespace
}  // namespace runnel::kafka
