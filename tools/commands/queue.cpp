#include <runnel/queues.h>

#include <boost/json/serialize.hpp>

#include "stream/base/item_states.h"
#include "stream/base/queue_limits.h"
#include "stream/base/text.h"
#include "stream/protocol/credentials.h"
#include "tools/cli/line_reader.h"
#include "tools/cli/listing.h"
#include "tools/cli/record_options.h"
#include "tools/cli/values.h"
#include "tools/commands/admin_commands.h"

namespace runnel::tools {
namespace {

struct QueueArguments : AdminArguments {
  /// Values or leases.
  std::vector<std::string> words;
  RecordOptions record;
  std::string dedup_id;
  std::optional<std::chrono::milliseconds> delay;
  std::string reason;
  TakeOptions taking;
  QueueSettings settings;
  std::uint64_t most = UINT64_MAX;
  std::optional<ItemState> state;
  std::uint64_t most_listed = 1000;
};

void print_queue(const QueueInfo& queue, bool json) {
  if (json) return print_json(to_json(queue));
  const std::string backoff =
      queue.backoff == 0ms
          ? "off"
          : fmt::format("{}, doubling up to {}", format_duration(queue.backoff),
                        format_duration(std::max(queue.backoff, queue.max_backoff)));
  print_table({{"name", queue.name},
               {"waiting", std::to_string(queue.ready)},
               {"leased", std::to_string(queue.leased)},
               {"delayed", std::to_string(queue.delayed)},
               {"dead", std::to_string(queue.dead)},
               {"most tries", std::to_string(queue.max_tries)},
               {"back-off", backoff}});
}

/// Adds items in calls of a bounded size, and prints their ids.
class Adding {
 public:
  Adding(QueueClient& client, const QueueArguments& arguments)
      : client_{client}, arguments_{arguments} {}

  void gather(std::string_view value) {
    const std::size_t bytes = value.size() + format::metadata_size(item_of(value, 0).record);
    if (bytes > queue::limits::bytes_per_add) {
      send();
      throw make_error(ErrorCode::record_too_large,
                       "item {} is over the limit of 8 MiB, and those before it were added",
                       sent_ + 1);
    }
    if (values_.size() == 1000 || bytes_ + bytes > 4_MiB) send();
    values_.emplace_back(value);
    bytes_ += bytes;
  }

  void send() {
    if (values_.empty()) return;
    std::vector<NewItem> items;
    items.reserve(values_.size());
    for (const std::string& value : values_) items.push_back(item_of(value, sent_++));
    std::string text;
    for (const Offset id : client_.add(arguments_.name, items))
      text += arguments_.json ? fmt::format("{{\"id\":{}}}\n", id) : fmt::format("{}\n", id);
    values_.clear();
    bytes_ = 0;
    try {
      print(text);
    } catch (const OutputClosed&) {
      // Nobody reads the ids any more, which is no reason to stop adding.
      return;
    }
  }

 private:
  [[nodiscard]] NewItem item_of(std::string_view value, std::uint64_t number) const {
    const std::string& id = arguments_.dedup_id;
    return {{.key = arguments_.record.key, .value = value, .headers = arguments_.record.headers},
            id.empty() || number == 0 ? id : fingerprint_of(fmt::format("{}\n{}", id, number)),
            arguments_.delay.value_or(0ms)};
  }

  QueueClient& client_;
  const QueueArguments& arguments_;
  std::vector<std::string> values_;
  std::size_t bytes_ = 0;
  std::uint64_t sent_ = 0;
};

void add_items(QueueClient& client, const QueueArguments& arguments) {
  Adding adding{client, arguments};
  for (const std::string& value : arguments.words) adding.gather(value);
  adding.send();
  if (!arguments.words.empty()) return;
  LineReader lines{"-"};
  const auto gather = [&](std::string_view line) {
    if (lines.at_first_line()) check_text_file(line, lines.found_no_newline());
    if (const auto text = text_of_line(line)) adding.gather(*text);
  };
  for (bool more = true; more; adding.send()) more = lines.read_some(gather);
}

void throw_if_interrupted() {
  if (interrupted()) throw Error{ErrorCode::closed, "interrupted"};
}

std::string line_of(const QueueItem& item, bool json) {
  // The value is escaped, so that it cannot pass for another item's line.
  if (!json) return fmt::format("{} {}\n", item.lease, escape(item.value));
  boost::json::object object{{"id", item.id}, {"lease", item.lease}, {"tries", item.tries}};
  json_forms::set_content(object, item.key, item.value, item.headers);
  return boost::json::serialize(object) + '\n';
}

void take_items(QueueClient& client, const QueueArguments& arguments) {
  catch_interrupts();
  PendingTake pending = client.begin_take(arguments.name, arguments.taking);
  while (!pending.wait_for(50ms)) throw_if_interrupted();
  const std::vector<QueueItem> items = pending.get();
  auto next = items.begin();
  try {
    for (; next != items.end(); ++next) {
      const std::string line = line_of(*next, arguments.json);
      // A signal that has come already would not end a write to a full pipe.
      throw_if_interrupted();
      print(line);
    }
  } catch (const std::exception&) {
    QueueClient::Leases unprinted;
    std::ranges::transform(next, items.end(), std::back_inserter(unprinted), &QueueItem::lease);
    client.give_back(arguments.name, unprinted);
    throw;
  }
}

void ack_items(QueueClient& client, const QueueArguments& arguments) {
  client.ack(arguments.name, arguments.words);
}

void release_items(QueueClient& client, const QueueArguments& arguments) {
  client.release(arguments.name, arguments.words, arguments.delay);
}

void reject_items(QueueClient& client, const QueueArguments& arguments) {
  client.reject(arguments.name, arguments.words, arguments.reason);
}

void extend_leases(QueueClient& client, const QueueArguments& arguments) {
  client.extend(arguments.name, arguments.words, arguments.taking.lease);
}

void create_queue(QueueClient& client, const QueueArguments& arguments) {
  print_queue(client.create(arguments.name, arguments.settings), arguments.json);
}

void list_queues(QueueClient& client, const QueueArguments& arguments) {
  Listing listing{arguments.json, {"NAME", "WAITING", "LEASED", "DELAYED", "DEAD"}};
  for (const std::string& name : client.list()) {
    try {
      const QueueInfo queue = client.describe(name);
      listing.add(queue, {name, std::to_string(queue.ready), std::to_string(queue.leased),
                          std::to_string(queue.delayed), std::to_string(queue.dead)});
    } catch (const Error& error) {
      // It was deleted meanwhile.
      if (error.code() != ErrorCode::unknown_topic) throw;
    }
  }
  listing.finish();
}

void list_items(QueueClient& client, const QueueArguments& arguments) {
  // One more shows whether the list is whole.
  std::vector<ListedItem> items = client.items(
      arguments.name, arguments.state, std::max(arguments.most_listed, arguments.most_listed + 1));
  const bool has_more = items.size() > arguments.most_listed;
  if (has_more) items.pop_back();
  Listing listing{arguments.json, {"ID", "STATE", "TRIES", "UNTIL"}};
  for (const ListedItem& item : items) {
    listing.add(item, {std::to_string(item.id), std::string{queue::format_item_state(item.state)},
                       std::to_string(item.tries), item.until ? format_time(*item.until) : "-"});
  }
  listing.finish();
  if (has_more) fmt::print(stderr, "The list stops at {}. Raise --count for more.\n", items.size());
}

void redrive_letters(QueueClient& client, const QueueArguments& arguments) {
  const std::uint64_t moved = client.redrive(arguments.name, arguments.most);
  if (arguments.json) return print_json(boost::json::object{{"count", moved}});
  print(fmt::format("{}\n", moved));
}

void remove_queue(QueueClient& client, const QueueArguments& arguments) {
  const QueueInfo queue = client.describe(arguments.name);
  arguments.confirm("Delete queue {} and its {} items?", quote(queue.name),
                    queue.ready + queue.leased + queue.delayed);
  client.remove(queue.name);
  if (arguments.json) print_queue(queue, true);
}

}  // namespace

void define_queue_commands(Command program, Target& target) {
  AdminCommands<QueueArguments, QueueClient> queue{program, "queue", target};
  QueueArguments& arguments = queue.arguments();
  const auto add_lease_time = [&](Command command) {
    command.option("--lease", "TIME", arguments.taking.lease, parse_duration,
                   "How long from now until the item comes again (default: 30s)");
  };
  const auto on_leases = [&](const std::string& verb, const std::string& summary,
                             const std::string& more, auto run) {
    Command command = queue.add(verb, summary, "jobs 0-4213" + more, run, Takes::name);
    command.operands("LEASE", arguments.words, true, "As 'take' has printed them");
    return command;
  };

  Command adding = queue.add("add", "Add items, and print their ids",
                             "jobs 'resize 7.png' --delay 5m", add_items, Takes::name);
  adding.operands("VALUE", arguments.words, false, "Default: each line of standard input");
  arguments.record.add_to(adding);
  adding.option("--delay", "TIME", arguments.delay, parse_duration, "Nobody gets them sooner");
  adding.option("--dedup-id", "TEXT", arguments.dedup_id, parse_text,
                "Running this again within an hour adds nothing");

  Command taking = queue.add("take", "Lease items, and print 'LEASE VALUE' for each",
                             "jobs --wait 20s", take_items, Takes::name);
  taking.option("--count", "N", arguments.taking.count, parse_count,
                "At most so many (default: 1)");
  taking.option("--wait", "TIME", arguments.taking.wait, parse_duration,
                "How long to wait for the first (default: 0)");
  add_lease_time(taking);

  on_leases("ack", "Say that items are done", "", ack_items);
  on_leases("release", "Give items back for another try", " --delay 1m", release_items)
      .option("--delay", "TIME", arguments.delay, parse_duration, "Default: the queue's back-off");
  on_leases("reject", "Send items to the dead letters", " --reason 'no such file'", reject_items)
      .option("--reason", "TEXT", arguments.reason, parse_text, "The dead letter keeps it");
  add_lease_time(on_leases("extend", "Keep items for longer", " --lease 5m", extend_leases));

  Command creating = queue.add("create", "Create a queue, or change its settings",
                               "jobs --max-tries 10 --backoff 1s", create_queue, Takes::name);
  creating.option("--max-tries", "N", arguments.settings.max_tries, parse_index,
                  "Then an item is dead (default: 5)");
  creating.option("--backoff", "TIME", arguments.settings.backoff, parse_duration,
                  "The wait after a first try, which doubles with each (default: 0)");
  creating.option("--max-backoff", "TIME", arguments.settings.max_backoff, parse_duration,
                  "The longest such wait (default: 1h)");

  queue.add("list", "List the queues, with their counts", "--json", list_queues, Takes::nothing);
  queue.add("describe", "Show a queue's counts and settings", "jobs",
            show<&QueueClient::describe, print_queue>, Takes::name);
  Command listing = queue.add("items", "List the items that are not done, and take none",
                              "jobs --state leased", list_items, Takes::name);
  listing.option("--state", "STATE", arguments.state, queue::parse_item_state,
                 "Only those that are waiting, leased or delayed");
  listing.option("--count", "N", arguments.most_listed, parse_count,
                 "At most so many (default: 1000)");
  queue
      .add("redrive", "Move dead letters back into the queue, and print how many", "jobs",
           redrive_letters, Takes::name)
      .option("--count", "N", arguments.most, parse_count, "Only the oldest so many");
  queue.add("delete", "Remove a queue, and keep its dead letters", "jobs --yes", remove_queue,
            Takes::name_and_yes);
}

}  // namespace runnel::tools
