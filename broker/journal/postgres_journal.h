#pragma once

#include "broker/common/journal.h"

namespace runnel::broker {

/// It connects on first use. An answer that takes longer than `timeout` is a failure.
/// `safe_without` names the settings that may be off, since the operator vouches for the storage.
std::shared_ptr<Journal> postgres_journal(const std::string& url, Duration timeout,
                                          const std::vector<std::string>& safe_without);

}  // namespace runnel::broker
