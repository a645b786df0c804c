#include "broker/catalog/claim_table.h"

namespace runnel::broker {

std::vector<StoredClaim> ClaimTable::all() const {
  return catalog_.query("SELECT * FROM claims")
      .all<StoredClaim>(&StoredClaim::number, &StoredClaim::id, &StoredClaim::owner,
                        &StoredClaim::answer_time);
}

void ClaimTable::save(const StoredClaim& claim) const {
  catalog_.write("REPLACE INTO claims VALUES (?, ?, ?, ?)", claim.number, claim.id, claim.owner,
                 claim.answer_time);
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
