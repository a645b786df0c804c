#pragma once

#include <runnel/stream_reader.h>

namespace runnel {

/// Opens readers, which may outlive it. Any thread may call it.
class Consumer {
 public:
  /// Each reader connects to the broker at "HOST:PORT" when it is opened.
  explicit Consumer(std::string_view broker = default_broker_address, ClientOptions options = {});

  /// Takes a topic that exists, or a pattern.
  [[nodiscard]] StreamReader open_topic(std::string_view name,
                                        const ReaderOptions& options = {}) const;

  /// One reader for several topics or patterns, or for none until it subscribes.
  [[nodiscard]] StreamReader open_topics(const std::vector<std::string>& names,
                                         const ReaderOptions& options = {}) const;

 private:
  std::string broker_;
  ClientOptions options_;
};

}  // namespace runnel
