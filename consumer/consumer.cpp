#include <runnel/consumer.h>

#include "stream/base/address.h"
#include "stream/protocol/store_tie.h"

namespace runnel {

Consumer::Consumer(std::string_view broker, ClientOptions options)
    : broker_{broker}, options_{tied_to_one_store(std::move(options))} {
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
