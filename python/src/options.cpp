#include <cmath>
#include <map>

#include "python/src/bindings.h"
#include "stream/base/durability.h"
#include "stream/base/topic_settings.h"
#include "stream/protocol/default_target.h"

namespace runnel::python {
namespace {

using Setter = std::function<void(nb::handle)>;

void apply_keywords(const nb::kwargs& keywords, const std::map<std::string, Setter>& setters) {
  for (const auto [key, value] : keywords) {
    const auto name = nb::cast<std::string>(key);
    const auto setter = setters.find(name);
    if (setter == setters.end())
      throw nb::type_error((quote(name) + " is not an option here").c_str());
    try {
      if (!value.is_none()) setter->second(value);
    } catch (const nb::builtin_exception& error) {
      throw nb::builtin_exception{error.type(), (quote(name) + ": " + error.what()).c_str()};
    } catch (const nb::cast_error&) {
      throw nb::type_error((quote(name) + " has the wrong type, or is out of range").c_str());
    }
  }
}

template <class T>
Setter plain(T& target) {
  return [&target](nb::handle value) { target = nb::cast<T>(value); };
}

template <class T>
Setter seconds(T& target) {
  return [&target](nb::handle value) {
    const double count = seconds_of(value).value_or(0);
    if (!(count >= 0)) throw nb::cast_error{};
    target = whole_milliseconds(count);
  };
}

template <class Value, class T>
Setter choice(T& target, std::map<std::string, Value> choices) {
  return [&target, choices = std::move(choices)](nb::handle value) {
    const auto word = nb::cast<std::string>(value);
    std::string known;
    for (const auto& entry : choices) known += (known.empty() ? "" : ", ") + entry.first;
    if (!choices.contains(word))
      throw make_error(ErrorCode::invalid_argument, "{} is not one of {}", quote(word), known);
    target = choices.at(word);
  };
}

Setter durability(std::optional<Durability>& target) {
  return [&target](nb::handle value) { target = parse_durability(nb::cast<std::string>(value)); };
}

// The program would be "python" for all of them.
std::string script_name() {
  const nb::object words = nb::getattr(nb::module_::import_("sys"), "argv", nb::list{});
  std::filesystem::path script;
  if (nb::len(words) == 0 || !nb::try_cast(words[0], script) || script.native().starts_with('-'))
    return {};
  return script.filename() == "__main__.py" ? script.parent_path().filename() : script.filename();
}

}  // namespace

Destination destination_of(nb::handle broker, const nb::kwargs& keywords) {
  Destination to;
  if (nb::isinstance<Handle<BrokerServer>>(broker)) {
    const std::shared_ptr embedded = nb::cast<Handle<BrokerServer>&>(broker).share();
    to = {embedded->local_address(), embedded->local_options(), embedded};
    // It may be a user's, who is relayed.
    if (keywords.contains("token") || keywords.contains("token_file"))
      to.options.access = Access::automatic;
  } else if (broker.is_none() || nb::isinstance<nb::str>(broker)) {
    to.address = broker.is_none() ? default_broker() : nb::cast<std::string>(broker);
    to.options = default_client_options();
  } else {
    throw nb::type_error("the broker must be 'HOST:PORT' or a Broker");
  }
  ClientOptions& options = to.options;
  options.name = environment("RUNNEL_CLIENT_NAME", script_name().c_str());
  apply_keywords(keywords,
                 {{"reconnect_timeout", seconds(options.reconnect_timeout)},
                  {"visibility_timeout", seconds(options.visibility_timeout)},
                  {"mount", plain(options.data_directory)},
                  {"access", choice<Access>(options.access, {{"direct", Access::direct},
                                                             {"relayed", Access::relayed}})},
                  {"token", plain(options.token)},
                  {"token_file", plain(options.token_file)},
                  {"tls",
                   [&](nb::handle on) {
                     options.encryption = nb::cast<bool>(on) ? Encryption::tls : Encryption::none;
                   }},
                  {"name", plain(options.name)},
                  {"host", plain(options.host)},
                  {"tls_ca", plain(options.tls_ca)}});
  return to;
}

WriterOptions writer_options_of(const nb::kwargs& keywords) {
  WriterOptions options;
  apply_keywords(
      keywords,
      {{"partitions", plain(options.partitions)},
       {"durability", durability(options.durability)},
       {"flush_bytes", plain(options.flush_bytes)},
       {"flush_interval", seconds(options.flush_interval)},
       {"segment_bytes", plain(options.segment_bytes)},
       {"buffer_bytes", plain(options.buffer_bytes)},
       {"exclusive", plain(options.exclusive)},
       {"take_over", plain(options.take_over)},
       {"partitioner",
        choice<Partitioner>(options.partitioner, {{"murmur2", murmur2_partition},
                                                  {"java-hashcode", java_hashcode_partition}})}});
  return options;
}

ReaderOptions reader_options_of(const nb::kwargs& keywords) {
  ReaderOptions options;
  bool event_time = false;
  // First, since it says what the places mean.
  if (keywords.contains("event_time")) event_time = keywords["event_time"].is(nb::bool_{true});
  apply_keywords(keywords,
                 {{"group", plain(options.group)},
                  {"subscriber", plain(options.subscriber)},
                  {"start", [&](nb::handle place) { options.from = place_of(place, event_time); }},
                  {"end", [&](nb::handle place) { options.to = place_of(place, event_time); }},
                  {"event_time", plain(event_time)},
                  {"until", choice<Until>(options.until, {{"current_end", Until::current_end},
                                                          {"writers_closed", Until::writers_closed},
                                                          {"never", Until::never}})},
                  {"partitions", plain(options.partitions)},
                  {"ack", choice<AckMode>(options.ack_mode, {{"automatic", AckMode::automatic},
                                                             {"manual", AckMode::manual}})},
                  {"ack_interval", seconds(options.ack_interval)},
                  {"read_ahead_bytes", plain(options.read_ahead_bytes)},
                  {"skip_damage", plain(options.skip_damage)},
                  {"on_assignment",
                   [&](nb::handle hook) {
                     if (PyCallable_Check(hook.ptr()) == 0) throw nb::cast_error{};
                     // It unwinds the read, so that the hook runs with the GIL, and may use the
                     // reader.
                     options.on_assignment = [](const AssignmentChange& change) {
                       throw AssignmentNews{change};
                     };
                   }},
                  {"spin", plain(options.spin)}});
  return options;
}

TopicSettings topic_settings_of(const nb::kwargs& keywords) {
  TopicSettings settings;
  std::map<std::string, Setter> setters{{"partitions", plain(settings.partitions)},
                                        {"durability", durability(settings.durability)}};
  for_each_topic_setting([&]<class Value, class Wire>(const TopicSetting<Value, Wire>& setting) {
    if constexpr (std::is_same_v<Value, Compression>) {
      setters[setting.name] = [&target = settings.*setting.wanted](nb::handle name) {
        target = parse_compression(nb::cast<std::string>(name));
      };
    } else if constexpr (std::is_scalar_v<Value>) {
      setters[setting.name] = plain(settings.*setting.wanted);
    } else {
      setters[setting.name] = seconds(settings.*setting.wanted);
    }
  });
  apply_keywords(keywords, setters);
  return settings;
}

BrokerOptions broker_options_of(const nb::kwargs& keywords) {
  BrokerOptions options;
  apply_keywords(keywords, {{"auto_create", plain(options.auto_create)},
                            {"max_bytes", plain(options.max_bytes)},
                            {"cold_store", plain(options.cold_store)},
                            {"cold_cache_bytes", plain(options.cold_cache_bytes)},
                            {"adopt_cold_store", plain(options.adopt_cold_store)},
                            {"topic_defaults", [&](nb::handle settings) {
                               options.topic_defaults =
                                   topic_settings_of(nb::cast<nb::kwargs>(settings));
                             }}});
  return options;
}

From place_of(nb::handle place, bool event_time) {
  if (Offset offset = 0; nb::try_cast(place, offset)) return From::offset(offset);
  if (place.equal(nb::str{"start"})) return From::start();
  if (place.equal(nb::str{"end"})) return From::end();
  if (!nb::isinstance(place, nb::module_::import_("datetime").attr("datetime")))
    throw Error{ErrorCode::invalid_argument, "a place is 'start', 'end', an offset or a datetime"};
  if (place.attr("utcoffset")().is_none()) {
    throw Error{ErrorCode::invalid_argument,
                "a datetime with no time zone could be local time or UTC: use "
                ".astimezone() for the first, or .replace(tzinfo=timezone.utc) for the second"};
  }
  const double since_1970 = std::clamp(nb::cast<double>(place.attr("timestamp")()), -9e9, 9e9);
  const Timestamp time{std::chrono::microseconds{std::llround(since_1970 * 1e6)}};
  return event_time ? From::event_time(time) : From::time(time);
}

}  // namespace runnel::python
