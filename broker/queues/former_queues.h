#pragma once

#include "broker/queues/queue_set.h"

namespace runnel::broker {

/// Moves the queues of formats 1 and 2 into the catalog, and deletes the topics that held their
/// state. Each step can be repeated, so the next start finishes what a crash has interrupted.
void migrate_former_queues(Context& context, Topics& topics, GroupPositions& positions,
                           QueueSet& queues, const AskSelf& ask);

}  // namespace runnel::broker
