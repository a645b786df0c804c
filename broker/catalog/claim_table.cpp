#include "broker/catalog/claim_table.h"

namespace runnel::broker {

std::vector<StoredClaim> ClaimTable::all() const {
  std::vector<StoredClaim> all;
  for (Query rows = catalog_.query("SELECT * FROM claims"); rows.step();) {
    StoredClaim& claim = all.emplace_back();
    std::int64_t answer_ms = 0;
    rows.read(claim.number, claim.id, claim.owner, answer_ms);
    claim.answer_time = std::chrono::milliseconds{answer_ms};
  }
  return all;
}

void ClaimTable::save(const StoredClaim& claim) const {
  catalog_.write("REPLACE INTO claims VALUES (?, ?, ?, ?)", claim.number, claim.id, claim.owner,
                 claim.answer_time.count());
}

void ClaimTable::forget(const StoredClaim& claim) const {
  catalog_.write(Sync::none, "DELETE FROM claims WHERE number = ?", claim.number);
}

bool ClaimTable::is_adopting() const {
  return catalog_.column<bool>("SELECT adopting FROM host").at(0);
}

void ClaimTable::save_adopting(bool adopting) const {
  catalog_.write("UPDATE host SET adopting = ?", adopting);
}

}  // namespace runnel::broker
