// Users and their rights.
#include "gateway/http/long_answer.h"
#include "gateway/http/services.h"
#include "stream/protocol/user_messages.h"

namespace runnel::gateway {
namespace {

using json_forms::to_json;

UserLimits limits_in(const Fields& fields) {
  fields.allow_only({"max_connections", "max_bytes_per_second"});
  return {fields.number("max_connections", 0, INT64_MAX),
          fields.number("max_bytes_per_second", 0, INT64_MAX)};
}

std::pair<Right, RightScope> right_in(const Fields& fields) {
  fields.allow_only({"right", "topic", "group"});
  return {parse_right(fields.required_text("right")), {fields.text("topic"), fields.text("group")}};
}

/// Asks the broker, and answers with the user that it returns, and with `token` if there is one.
template <class Request>
Async<Response> answer_with_user(Call& call, Request request, std::string_view token = "",
                                 unsigned status = 200) {
  const wire::UserT user = co_await call.admin().ask<wire::UserT>(std::move(request));
  boost::json::value value = to_json(from_wire(user));
  if (!token.empty()) value.get_object()["token"] = token;
  co_return json_response(value, status);
}

Async<Response> list_users(Call& call) {
  Listing listing = co_await Listing::open(call, "users");
  wire::ListUsersT request;
  request.after = listing.after();
  for (bool wants_more = true; wants_more;) {
    const wire::UserPageT page = co_await call.admin().ask<wire::UserPageT>(request);
    wants_more = !page.users.empty();
    for (const auto& user : page.users) {
      request.after = user->name;
      if (wants_more) wants_more = co_await listing.add(to_json(from_wire(*user)));
    }
  }
  co_return co_await listing.finish();
}

Async<Response> describe_user(Call& call) {
  return answer_with_user(call, describe_user_request(call.name));
}

Async<Response> create_user(Call& call) {
  const UserLimits limits = limits_in(co_await call.fields());
  const std::string token = new_token(call.name);
  co_return co_await answer_with_user(call, create_user_request(call.name, token, limits), token,
                                      201);
}

Async<Response> alter_user(Call& call) {
  const UserLimits limits = limits_in(co_await call.fields());
  co_return co_await answer_with_user(call, alter_user_request(call.name, limits));
}

Async<Response> rotate_token(Call& call) {
  const Fields fields = co_await call.fields();
  fields.allow_only({"overlap_ms"});
  const std::chrono::milliseconds overlap{
      fields.number("overlap_ms", 0, INT64_MAX).value_or(default_token_overlap.count())};
  const std::string token = new_token(call.name);
  co_return co_await answer_with_user(call, rotate_request(call.name, token, overlap), token);
}

Async<Response> grant_right(Call& call) {
  const std::pair<Right, RightScope> right = right_in(co_await call.fields());
  co_return co_await answer_with_user(call, grant_request(call.name, right.first, right.second));
}

Async<Response> revoke_right(Call& call) {
  const std::pair<Right, RightScope> right = right_in(co_await call.fields());
  const wire::UserT before =
      co_await call.admin().ask<wire::UserT>(describe_user_request(call.name));
  co_return co_await answer_with_user(call,
                                      revoke_request(from_wire(before), right.first, right.second));
}

Async<Response> delete_user(Call& call) {
  co_await call.admin().ask<wire::UserT>(describe_user_request(call.name));
  const wire::DeleteUserT request{.name = call.name};
  co_await call.admin().ask(request);
  co_return no_content();
}

// The broker checks this right too. The gateway checks it first, since making a token costs this
// thread some time.
void to_manage_users(const KnownUser& user, const std::string& /*name*/) {
  user.require_admin("manage users");
}

}  // namespace

Routes user_routes() {
  return {{"GET", "/v1/users", Needs::token, to_manage_users, list_users},
          {"GET", "/v1/users/{}", Needs::token, left_to_the_broker, describe_user},
          {"PUT", "/v1/users/{}", Needs::token, to_manage_users, create_user},
          {"PATCH", "/v1/users/{}", Needs::token, to_manage_users, alter_user},
          {"DELETE", "/v1/users/{}", Needs::token, to_manage_users, delete_user},
          {"POST", "/v1/users/{}/rotate", Needs::token, to_manage_users, rotate_token},
          {"POST", "/v1/users/{}/grant", Needs::token, to_manage_users, grant_right},
          {"POST", "/v1/users/{}/revoke", Needs::token, to_manage_users, revoke_right}};
}

}  // namespace runnel::gateway
