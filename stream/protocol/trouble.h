#pragma once

#include <string>

namespace runnel {

/// Replaces a broker's trouble if it names a topic, for a caller who may not know of all topics.
inline void withhold_topic(std::string& trouble) {
  if (trouble.find("topic '") != std::string::npos)
    trouble = "a topic is in trouble: a user who may monitor all topics is told which, and why";
}

}  // namespace runnel
