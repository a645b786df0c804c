// A type of Python's own making, since a bound class costs more to create and read than the rest
// of a record's journey.
#include "python/src/record.h"

#include <structmember.h>

namespace runnel::python {
namespace {

struct RecordObject {
  PyObject base;
  PyObject* value;
  PyObject* key;
  PyObject* headers;
  PyObject* topic;
  long long timestamp_ns;
  unsigned long long offset;
  unsigned partition;
  Uuid partition_id;
};

PyTypeObject* record_type = nullptr;

RecordObject& as_record(PyObject* object) { return *reinterpret_cast<RecordObject*>(object); }
nb::object bytes_of(std::string_view text) {
  return is_absent(text) ? nb::none() : nb::object{nb::bytes{text.data(), text.size()}};
}

void free_record(PyObject* object) {
  const RecordObject& record = as_record(object);
  for (PyObject* const field : {record.value, record.key, record.headers, record.topic})
    Py_XDECREF(field);
  PyObject_Free(object);
  Py_DECREF(record_type);
}

PyObject* describe_record(PyObject* object) {
  const RecordObject& record = as_record(object);
  return PyUnicode_FromFormat("<Record %R/%u/%llu key=%R value=%R>", record.topic, record.partition,
                              record.offset, record.key, record.value);
}

PyObject* id_of_record(PyObject* object, void* /*closure*/) {
  const RecordObject& record = as_record(object);
  return PyUnicode_FromString(record.partition_id.derive(record.offset).to_string().c_str());
}

// Most records are of the same topic as the one before. The GIL guards this.
nb::object topic_name(std::string_view topic) {
  static auto& last = *new std::pair<std::string, nb::object>;
  if (last.first != topic) last = {std::string{topic}, nb::str{topic.data(), topic.size()}};
  return last.second;
}

}  // namespace

void bind_record(nb::module_& module) {
  static std::array<PyMemberDef, 8> members{
      {{"value", T_OBJECT_EX, offsetof(RecordObject, value), READONLY},
       {"key", T_OBJECT_EX, offsetof(RecordObject, key), READONLY},
       {"headers", T_OBJECT_EX, offsetof(RecordObject, headers), READONLY},
       {"topic", T_OBJECT_EX, offsetof(RecordObject, topic), READONLY},
       {"timestamp_ns", T_LONGLONG, offsetof(RecordObject, timestamp_ns), READONLY},
       {"offset", T_ULONGLONG, offsetof(RecordObject, offset), READONLY},
       {"partition", T_UINT, offsetof(RecordObject, partition), READONLY}}};
  static std::array<PyGetSetDef, 2> computed{{{"id", id_of_record}}};
  std::array<PyType_Slot, 5> slots{{{Py_tp_members, members.data()},
                                    {Py_tp_getset, computed.data()},
                                    {Py_tp_dealloc, reinterpret_cast<void*>(free_record)},
                                    {Py_tp_repr, reinterpret_cast<void*>(describe_record)}}};
  PyType_Spec spec{"runnel.Record", sizeof(RecordObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  PyObject* const type = PyType_FromSpec(&spec);
  if (type == nullptr) throw nb::python_error{};
  record_type = reinterpret_cast<PyTypeObject*>(type);
  module.attr("Record") = nb::handle{type};
}

nb::object make_record(const RecordView& view) {
  nb::object object = nb::steal(PyType_GenericAlloc(record_type, 0));
  if (!object) throw nb::python_error{};
  RecordObject& record = as_record(object.ptr());
  record.value = bytes_of(view.value).release().ptr();
  record.key = bytes_of(view.key.value_or(absent)).release().ptr();
  record.topic = topic_name(view.topic).release().ptr();
  record.timestamp_ns = view.timestamp.time_since_epoch().count();
  record.offset = view.offset;
  record.partition = view.partition;
  record.partition_id = view.partition_id;
  if (view.headers.empty()) {
    record.headers = PyTuple_New(0);
    return object;
  }
  nb::list headers;
  for (const Header header : view.headers)
    headers.append(nb::make_tuple(bytes_of(header.name), bytes_of(header.value)));
  record.headers = nb::tuple{headers}.release().ptr();
  return object;
}

}  // namespace runnel::python
