#pragma once

#include "broker/catalog/catalog.h"
#include "broker/common/model.h"

namespace runnel::broker {

/// The writers, and the answers to their latest flushes, by which a repeat is recognised.
class WriterTable : Table {
 public:
  using Table::Table;

  [[nodiscard]] std::vector<Writer> all() const;
  void save(const Writer& writer) const;
  void forget(WriterId writer) const;
  /// Sync::none. Also drops the writer's receipts up to the sequence `answered`.
  void add_receipt(WriterId writer, std::uint64_t sequence, const Receipt& receipt,
                   std::uint64_t answered) const;
  [[nodiscard]] std::optional<Receipt> receipt(WriterId writer, std::uint64_t sequence) const;
};

}  // namespace runnel::broker
