// A type of Python's own making, since a bound class costs more to create and read than the rest
// of a record's journey.
#include "python/src/record.h"

#include "python/src/help.h"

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

PyObject* reduce_record(PyObject* object, PyObject* /*unused*/) {
  const RecordObject& record = as_record(object);
  const nb::object module = nb::steal(PyImport_ImportModule("runnel._native"));
  if (!module) return nullptr;
  return Py_BuildValue("N(OOOOLKIy#)", PyObject_GetAttrString(module.ptr(), "_restore_record"),
                       record.value, record.key, record.headers, record.topic, record.timestamp_ns,
                       record.offset, record.partition, record.partition_id.bytes.data(),
                       static_cast<Py_ssize_t>(sizeof record.partition_id));
}

// Pickle can name only a function of Python's own kind.
PyObject* restore_record(PyObject* /*module*/, PyObject* fields) {
  RecordObject given{};
  const char* id = nullptr;
  Py_ssize_t id_bytes = 0;
  if (PyArg_ParseTuple(fields, "OOOULKIy#", &given.value, &given.key, &given.headers, &given.topic,
                       &given.timestamp_ns, &given.offset, &given.partition, &id, &id_bytes) == 0)
    return nullptr;
  if (id_bytes != sizeof(Uuid))
    return PyErr_Format(PyExc_ValueError, "that is not a pickled record");
  PyObject* const object = PyType_GenericAlloc(record_type, 0);
  if (object == nullptr) return nullptr;
  given.base = *object;
  given.partition_id = format::load<Uuid>(id);
  for (PyObject* const field : {given.value, given.key, given.headers, given.topic})
    Py_INCREF(field);
  as_record(object) = given;
  return object;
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
  for (PyMemberDef& member : members) {
    if (member.name != nullptr) member.doc = help_for(std::string{"Record."} + member.name).text;
  }
  static std::array<PyGetSetDef, 2> computed{
      {{"id", id_of_record, nullptr, help_for("Record.id").text}}};
  static std::array<PyMethodDef, 2> methods{{{"__reduce__", reduce_record, METH_NOARGS}}};
  static std::array<PyMethodDef, 2> functions{{{"_restore_record", restore_record, METH_VARARGS}}};
  if (PyModule_AddFunctions(module.ptr(), functions.data()) != 0) throw nb::python_error{};
  std::array<PyType_Slot, 7> slots{{{Py_tp_members, members.data()},
                                    {Py_tp_getset, computed.data()},
                                    {Py_tp_methods, methods.data()},
                                    {Py_tp_doc, const_cast<char*>(help_for("Record").text)},
                                    {Py_tp_dealloc, reinterpret_cast<void*>(free_record)},
                                    {Py_tp_repr, reinterpret_cast<void*>(describe_record)}}};
  PyType_Spec spec{"runnel.Record", sizeof(RecordObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  PyObject* const type = PyType_FromSpec(&spec);
  if (type == nullptr) throw nb::python_error{};
  record_type = reinterpret_cast<PyTypeObject*>(type);
  module.attr("Record") = nb::handle{type};
}

nb::object bytes_of(std::string_view text) {
  return is_absent(text) ? nb::none() : nb::object{nb::bytes{text.data(), text.size()}};
}

nb::object headers_of(HeadersView view) {
  if (view.empty()) return nb::steal(PyTuple_New(0));
  nb::list headers;
  for (const Header header : view)
    headers.append(nb::make_tuple(bytes_of(header.name), bytes_of(header.value)));
  return nb::tuple{headers};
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
  record.headers = headers_of(view.headers).release().ptr();
  return object;
}

}  // namespace runnel::python
