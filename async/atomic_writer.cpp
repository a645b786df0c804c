#include "async/atomic_writer.h"

#include "stream/base/logging.h"

namespace runnel::async {

Async<std::unique_ptr<AtomicWriter>> AtomicWriter::open(Connection& connection,
                                                        const std::vector<KnownTopic>& topics) {
  auto writer = std::make_unique<AtomicWriter>(connection);
  for (const KnownTopic& topic : topics) {
    const Completion<producer::WriterIdentity> registered;
    producer::register_writer(connection, topic, registered);
    producer::WriterIdentity identity = co_await registered.result();
    writer->writers_.push_back(std::move(identity));
    writer->batch_.add_topic(topic.info);
  }
  writer->engine_ = producer::AtomicCommitter::start(connection, writer->writers_, std::nullopt);
  co_return writer;
}

AtomicWriter::~AtomicWriter() {
  close_or_log("an atomic writer", [this] {
    for (const auto& writer : writers_) connection_.deregister(writer.farewell(unsettled_));
  });
}

Async<std::vector<Offset>> AtomicWriter::commit(std::vector<wire::TagT> tags) {
  const Completion<producer::AtomicCommitter::Verdict> settled;
  engine_->commit(batch_.take(), {}, settled, std::move(tags));
  const producer::AtomicCommitter::Verdict verdict = co_await settled.result();
  unsettled_ = verdict.is_pending();
  if (verdict.failure) throw Error{*verdict.failure};
  co_return verdict.first_offsets;
}

Async<> AtomicWriter::finish() {
  const Completion<> finished;
  engine_->finish(finished);
  co_await finished.result();
}

}  // namespace runnel::async
