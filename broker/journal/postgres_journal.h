#pragma once

#include "broker/common/journal.h"

namespace runnel::broker {

/// It connects on first use. An answer that takes longer than `timeout` is a failure.
std::shared_ptr<Journal> postgres_journal(const std::string& url, Duration timeout);

}  // namespace runnel::broker
