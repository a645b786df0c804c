#pragma once

#include <runnel/records.h>

#include "python/src/blocking.h"

namespace runnel::python {

void bind_record(nb::module_& module);
/// It owns copies, so that keeping one record does not keep its whole batch.
nb::object make_record(const RecordView& view);

}  // namespace runnel::python
