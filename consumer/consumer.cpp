#include <runnel/consumer.h>

#include "stream/base/address.h"

namespace runnel {

Consumer::Consumer(std::string_view broker, ClientOptions options)
    : broker_{broker}, options_{std::move(options)} {
  Address::parse_list(broker);
}

StreamReader Consumer::open_topic(std::string_view name, const ReaderOptions& options) const {
  return open_topics({std::string{name}}, options);
}

StreamReader Consumer::open_topics(const std::vector<std::string>& names,
                                   const ReaderOptions& options) const {
  return {broker_, options_, options, names};
}

}  // namespace runnel
