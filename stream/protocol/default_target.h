#pragma once

#include <runnel/client_options.h>

#include "stream/base/environment.h"

// Where the command line and Python look for a broker unless they are told.
namespace runnel {

inline std::string default_broker() {
  return environment("RUNNEL_BROKER", default_broker_address.data());
}

inline ClientOptions default_client_options() {
  return {.data_directory = environment("RUNNEL_MOUNT"), .tls_ca = environment("RUNNEL_TLS_CA")};
}

}  // namespace runnel
