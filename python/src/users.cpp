#include <runnel/admin.h>

#include "python/src/bindings.h"
#include "stream/base/rights.h"

namespace runnel::python {
namespace {

using namespace nb::literals;
using Limit = std::optional<std::uint64_t>;
using Pattern = std::optional<std::string>;

void bind_user_info(nb::module_& module) {
  Class<Permission>{module, "Permission"}
      .def_prop_ro("right",
                   [](const Permission& own) { return std::string{format_right(own.right)}; })
      .def_prop_ro(
          "topic",
          [](const Permission& own) { return own.on == On::topic ? own.pattern : Pattern{}; })
      .def_prop_ro(
          "group",
          [](const Permission& own) { return own.on == On::group ? own.pattern : Pattern{}; })
      .plain()
      .def("__repr__", [](const Permission& own) {
        return fmt::format("<Permission to {} {}>", format_right(own.right),
                           format_subject(own.on, own.pattern));
      });
  Class<UserInfo>{module, "UserInfo"}
      .def_ro("name", &UserInfo::name)
      .def_ro("permissions", &UserInfo::permissions)
      .def_ro("max_connections", &UserInfo::max_connections)
      .def_ro("max_bytes_per_second", &UserInfo::max_bytes_per_second)
      .def_prop_ro("old_tokens_until",
                   [](const UserInfo& user) { return as_datetime(user.old_tokens_until); })
      .plain()
      .def("__repr__", [](const UserInfo& user) {
        return nb::str{"<UserInfo {!r}, {} rights>"}.format(user.name, user.permissions.size());
      });
}

}  // namespace

nb::object as_datetime(const std::optional<Timestamp>& time) {
  if (!time) return nb::none();
  const nb::module_ datetime = nb::module_::import_("datetime");
  return datetime.attr("datetime")
      .attr("fromtimestamp")(std::chrono::duration<double>{time->time_since_epoch()}.count(),
                             datetime.attr("timezone").attr("utc"));
}

void bind_users(nb::module_& module, Class<Handle<Admin>>& admin) {
  using Self = const Handle<Admin>&;
  const auto with_limits = [](auto method) {
    return [method](Self self, const std::string& name, Limit connections, Limit rate) {
      return ask(self, method, name, UserLimits{connections, rate});
    };
  };
  const auto with_right = [](auto method) {
    return [method](Self self, const std::string& name, const std::string& right,
                    const Pattern& topic, const Pattern& group) {
      return ask(self, method, name, parse_right(right), RightScope{topic, group});
    };
  };
  const auto rotate = [](Self self, const std::string& name, nb::handle overlap) {
    // The broker refuses what is out of range.
    const double seconds = seconds_of(overlap).value_or(-1);
    return ask(self, &Admin::rotate_token, name, seconds >= 0 ? whole_milliseconds(seconds) : -1ms);
  };
  bind_user_info(module);
  admin
      .def("create_user", with_limits(&Admin::create_user), "name"_a, nb::kw_only(),
           "max_connections"_a = nb::none(), "max_bytes_per_second"_a = nb::none())
      .def("alter_user", with_limits(&Admin::alter_user), "name"_a, nb::kw_only(),
           "max_connections"_a = nb::none(), "max_bytes_per_second"_a = nb::none())
      .def("list_users", by_names(&Admin::list_users))
      .def("describe_user", by_names(&Admin::describe_user), "name"_a)
      .def("delete_user", by_names(&Admin::delete_user), "name"_a)
      .def("rotate_token", rotate, "name"_a,
           "overlap"_a = std::chrono::duration<double>{default_token_overlap}.count())
      .def("grant", with_right(&Admin::grant), "name"_a, "right"_a, nb::kw_only(),
           "topic"_a = nb::none(), "group"_a = nb::none())
      .def("revoke", with_right(&Admin::revoke), "name"_a, "right"_a, nb::kw_only(),
           "topic"_a = nb::none(), "group"_a = nb::none());
}

}  // namespace runnel::python
