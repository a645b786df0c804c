#pragma once

#include "broker/common/config.h"

namespace runnel::broker {

/// Makes this broker's copy the store's only catalog, or throws. With a journal in `config` the
/// copy catches up first, and the journal is then deleted. No other broker may have the store.
void leave_journal(const Config& config, Disk& disk);

}  // namespace runnel::broker
