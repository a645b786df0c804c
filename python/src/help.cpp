#include "python/src/help.h"

#include <map>
#include <stdexcept>

namespace runnel::python {

const Help& help_for(const std::string& name) {
  static const std::map<std::string, Help> all{
#include "python_help.inc"
  };
  const auto found = all.find(name);
  if (found == all.end()) throw std::logic_error{"the stubs lack " + name};
  return found->second;
}

}  // namespace runnel::python
