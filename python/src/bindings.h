#pragma once

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <runnel/admin.h>
#include <runnel/broker_server.h>
#include <runnel/consumer.h>
#include <runnel/producer.h>
#include <runnel/queues.h>

#include "python/src/handle.h"
#include "stream/io/event_loop.h"

namespace runnel::python {

void bind_managing(nb::module_& module);
void bind_users(nb::module_& module, Class<Handle<Admin>>& admin);
void bind_reading(nb::module_& module);
void bind_writing(nb::module_& module);
void bind_queues(nb::module_& module);
void bind_mailbox(nb::module_& module);

/// None for no time.
nb::object as_datetime(const std::optional<Timestamp>& time);

nb::object exception_of(const Error& error);
/// Makes `error` Python's pending exception.
void set_error(const Error& error);

/// A broker, and how to reach it.
struct Destination {
  std::string address;
  ClientOptions options;
  /// The embedded broker, if it is one.
  std::shared_ptr<void> keeps;
};

struct AssignmentNews {
  AssignmentChange change;
};

// From keyword arguments. One that is not known is a TypeError.
Destination destination_of(nb::handle broker, const nb::kwargs& keywords);
WriterOptions writer_options_of(const nb::kwargs& keywords);
ReaderOptions reader_options_of(const nb::kwargs& keywords);
TopicSettings topic_settings_of(const nb::kwargs& keywords);
BrokerOptions broker_options_of(const nb::kwargs& keywords);
/// "start", "end", an offset or a datetime.
From place_of(nb::handle place, bool event_time = false);

template <class Client, class Method, class... Args>
auto ask(const Handle<Client>& client, Method method, Args... args) {
  return interruptibly(std::bind_front(method, client.share(), std::move(args)...));
}

/// Binds a method that takes only names, or nothing. The call gets copies of the names, since
/// Ctrl-C may leave it running.
template <class Client, class Answer, class... Names>
auto by_names(Answer (Client::*method)(Names...)) {
  return
      [method](const Handle<Client>& self, std::basic_string<typename Names::value_type>... names) {
        return ask(self, method, std::move(names)...);
      };
}

/// The constructor of a client class.
template <class Client>
void connect(Handle<Client>* self, nb::handle broker, const nb::kwargs& keywords) {
  const Destination to = destination_of(broker, keywords);
  new (self)
      Handle<Client>{interruptibly([to] { return Client{to.address, to.options}; }), to.keeps};
}

}  // namespace runnel::python
