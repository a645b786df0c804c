#pragma once

#include <functional>

#include "review.h"

/// Parses a file of JSON lines, plain or gzipped. `on_bad_line` gets "FILE:LINE: why".
void read_reviews(const std::string& path, const std::function<void(Review)>& on_review,
                  const std::function<void(const std::string&)>& on_bad_line);
