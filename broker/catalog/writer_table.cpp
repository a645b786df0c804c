#include "broker/catalog/writer_table.h"

namespace runnel::broker {

std::vector<Writer> WriterTable::all() const {
  Query rows = catalog_.query(
      "SELECT *, 1 + ifnull((SELECT max(sequence) FROM receipts WHERE writer = id), 0) FROM "
      "writers");
  return rows.all<Writer>(&Writer::id, &Writer::topic, &Writer::client, &Writer::lost_at,
                          &Writer::role, &Writer::user, &Writer::may_tag, &Writer::next_sequence);
}

void WriterTable::save(const Writer& writer) const {
  catalog_.write("REPLACE INTO writers VALUES (?, ?, ?, ?, ?, ?, ?)", writer.id, writer.topic,
                 writer.client, writer.lost_at, writer.role, writer.user, writer.may_tag);
}

void WriterTable::forget(WriterId writer) const {
  catalog_.write("DELETE FROM writers WHERE id = ?", writer);
  catalog_.write("DELETE FROM receipts WHERE writer = ?", writer);
}

void WriterTable::add_receipt(WriterId writer, std::uint64_t sequence, const Receipt& receipt,
                              std::uint64_t answered) const {
  catalog_.write(Sync::none, "DELETE FROM receipts WHERE writer = ? AND sequence <= ?", writer,
                 answered);
  catalog_.write(Sync::none, "INSERT INTO receipts VALUES (?, ?, ?, ?)", writer, sequence,
                 receipt.offsets, receipt.fingerprint);
}

std::optional<Receipt> WriterTable::receipt(WriterId writer, std::uint64_t sequence) const {
  Query rows =
      catalog_.query("SELECT offsets, fingerprint FROM receipts WHERE writer = ? AND sequence = ?",
                     writer, sequence);
  return rows.next<Receipt>(&Receipt::offsets, &Receipt::fingerprint);
}

}  // namespace runnel::broker
