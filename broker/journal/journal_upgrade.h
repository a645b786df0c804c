#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/config.h"

namespace runnel::broker {

/// Starts a journal of an older layout again, from a snapshot in this broker's. `copy` must have
/// all that the journal had in `term`, and stays as it is. Until the last step, which is atomic,
/// the journal stays whole for brokers of the older version. It blocks, and throws Error or
/// CatalogFailure.
void upgrade_journal(const Config& config, Disk& disk, Catalog& copy, const Journal::Term& term);

/// Removes what a crash during an upgrade has left in this broker's own directory.
void remove_upgrade_draft(const Config& config, Disk& disk);

}  // namespace runnel::broker
