#include "broker/rewriting/rewriter.h"

#include "broker/rewriting/keyed_scan.h"
#include "stream/base/logging.h"

namespace runnel::broker {

Error gone_around_damage(const Topic& topic) {
  return make_error(ErrorCode::damaged,
                    "{}. Merging and compaction go on around it. Once it is repaired, run 'runnel "
                    "topic compact' on the topic",
                    topic.damage.description);
}

Rewriter::Rewriter(Context& context, Topics& topics, Writers& writers, Collector& collector,
                   ColdObjects& objects, const StoreCap& cap)
    : context_{context},
      topics_{topics},
      writers_{writers},
      collector_{collector},
      objects_{objects},
      cap_{cap},
      looks_{context.scheduler,
             std::bind_front(&Rewriter::look, this),
             {.ends_later = true,
              .first_pause = context.thresholds.rewrite_interval,
              .longest_pause = 64 * context.thresholds.rewrite_interval,
              .may_run = [this] { return !work_; }}},
      steps_{context.scheduler, [this](OnlyKey) { step(); }, {.may_run = [this] {
               return !is_waiting_;
             }}} {
  using enum TopicChange;
  topics_.on({flushed}, std::bind_front(&Rewriter::look_later, this));
  topics_.on({altered, times_corrected}, std::bind_front(&Rewriter::start_over, this));
  topics_.on({deleting}, std::bind_front(&Rewriter::forget, this));
  // A pass may be waiting for this upload.
  topics_.on({cold_bytes_changed}, [this](const Topic& topic) {
    if (work_ && work_->topic == topic.key) steps_.at_once();
  });
  context_.segment_table.drop_all_drafts();
  for (const auto& [key, topic] : topics_.all()) {
    if (topic.compact ||
        topic.merged + context_.thresholds.least_flushes_to_merge <= topic.head.flush)
      look_later(topic);
    if (topic.has_damage()) damaged_.insert(key);
  }
}

void Rewriter::look_later(const Topic& topic) {
  looks_.in(context_.thresholds.rewrite_interval, topic.key);
}

void Rewriter::start_over(const Topic& topic) {
  look_later(topic);
  if (!work_ || work_->topic != topic.key) return;
  work_->is_void = true;
  steps_.at_once();
}

void Rewriter::forget(const Topic& topic) {
  start_over(topic);
  looks_.cancel(topic.key);
  wishes_.erase(topic.key);
  damaged_.erase(topic.key);
}

// A backup would keep the old files beside the new ones, and otherwise there is no room for a copy.
bool Rewriter::must_wait() const {
  return context_.upper.is_being_backed_up() || context_.upper.is_short_of_room() ||
         context_.is_read_only();
}

std::string Rewriter::trouble() const {
  for (const TopicKey key : damaged_) {
    if (const Topic& topic = topics_.at(key); topic.has_damage())
      return gone_around_damage(topic).what();
  }
  for (const auto& [key, backoff] : looks_.failing()) {
    const Error& error = backoff.failure().value();
    if (backoff.count() > 1 && error.code() == ErrorCode::io_error) return error.what();
  }
  return {};
}

bool Rewriter::has_reached(const Topic& topic, FlushIndex goal) {
  if (!topic.compact) return std::max(topic.merged, topic.floor.flush) >= goal;
  const RewritePlanner planner{context_, writers_, topic};
  return std::max(topic.compacted, topic.floor.flush) >= goal &&
         (topic.tombstones_before > goal || !planner.has_old_tombstones()) &&
         std::ranges::none_of(planner.objects_to_sweep(),
                              [&](const auto& object) { return object.first <= goal; });
}

bool Rewriter::hurry(Topic& topic, FlushIndex goal, bool first_call) {
  if (first_call && topic.has_damage()) {
    FlushIndex& done = topic.compact ? topic.compacted : topic.merged;
    done = std::min(done, topic.damage.first);
    start_over(topic);
  }
  if (has_reached(topic, goal)) return true;
  Wish& wish = wishes_[topic.key];
  const std::optional<Error> failure = wish.failure;
  wish.failure.reset();
  if (failure && !first_call) throw Error{*failure};
  wish.goal = std::max(wish.goal, goal);
  looks_.hurry(topic.key);
  return false;
}

bool Rewriter::has_merged(const Topic& topic, FlushIndex goal, FlushIndex limit) {
  if (std::max(topic.merged, topic.floor.flush) >= goal) return true;
  if (looks_.failures(topic.key) > 1 || must_wait()) return true;
  wishes_[topic.key].merge_limit = limit;
  looks_.hurry(topic.key);
  return false;
}

void Rewriter::look(TopicKey key) {
  Topic& topic = topics_.at(key);
  look_later(topic);
  try {
    begin(topic);
  } catch (const Error& error) {
    fail(topic, error);
  }
  if (work_) steps_.at_once();
}

void Rewriter::step() {
  if (!work_) return;
  if (work_->is_void) {
    rare_path<"rewriting: its work is dropped">();
    end_work();
    return;
  }
  Topic& topic = topics_.at(work_->topic);
  try {
    if (work_->pass && work_->pass->awaits_uploads && context_.upper.awaits_uploads(topic)) {
      steps_.soon();
      return;
    }
    advance(topic);
  } catch (const Error& error) {
    fail(topic, error);
  }
  if (work_) steps_.at_once();
}

void Rewriter::begin(Topic& topic) {
  Wish& wish = wishes_[topic.key];
  const bool is_asked_for = wish.goal > 0 && !has_reached(topic, wish.goal);
  if (!is_asked_for) wish.goal = 0;
  if (!is_asked_for && must_wait()) return;
  std::optional<Pass> pass;
  if (topic.compact)
    pass = context_.with_history(topic.key, [&] { return plan_pass(topic, is_asked_for); });
  if (!pass) return begin_merge(topic, is_asked_for);
  work_ = Work{topic.key, is_asked_for, std::move(pass)};
}

std::optional<Rewriter::Pass> Rewriter::plan_pass(const Topic& topic, bool is_asked_for) {
  RewritePlanner planner{context_, writers_, topic};
  const FlushIndex limit = is_asked_for ? topic.head.flush : planner.compaction_limit();
  if (is_asked_for || planner.is_worth_compacting(limit)) {
    return Pass{.mapped = topic.compacted,
                .map_limit = limit,
                .tombstones_before = planner.has_old_tombstones() ? topic.tombstones_before : 0};
  }
  if (planner.objects_to_sweep().empty()) return std::nullopt;
  return Pass{.mapped = topic.compacted, .copied = topic.compacted};
}

void Rewriter::begin_merge(Topic& topic, bool is_asked_for) {
  const FlushIndex wanted = is_asked_for ? topic.head.flush : wishes_[topic.key].merge_limit;
  const FlushIndex limit = is_asked_for ? topic.head.flush : context_.upper.first_held_flush(topic);
  auto merge = context_.with_history(topic.key, [&] {
    return RewritePlanner{context_, writers_, topic}.next_merge(wanted, limit);
  });
  if (!merge) {
    const bool awaits_a_sync = topic.buffered && topic.synced < topic.head.flush;
    if (!topic.compact && !awaits_a_sync && limit == topic.head.flush) {
      looks_.cancel(topic.key);
      wishes_.erase(topic.key);
    }
    looks_.succeed(topic.key);
  } else if (merge->pays) {
    work_ = Work{topic.key, is_asked_for};
    plan_copy(topic, std::move(merge->stretch));
  } else {
    topic.merged = merge->stretch.end;
    context_.topic_table.save_merged_point(topic);
    looks_.hurry(topic.key);
  }
}

void Rewriter::advance(Topic& topic) {
  Work& work = work_.value();
  // A pass gives up on a slow cold store, because all other topics wait for it.
  if (const auto& cold = context_.config.cold;
      work.pass && topic.cold_bytes() > 0 && cold->is_slow())
    throw cold->slowness();
  if (!work.draft) return advance_pass(topic, work.pass.value());
  if (work.planned) {
    SegmentCopy::Rules rules = RewritePlanner{context_, writers_, topic}.copy_rules(
        work.pass && work.planned->end <= work.pass->mapped);
    if (work.pass) {
      rules.keys = work.pass->keys;
      rules.tombstones_before = work.pass->tombstones_before;
    }
    work.copy = std::make_shared<SegmentCopy>(
        context_.loop.disk(), context_.config.segment_files(context_.loop.disk()), topic,
        *work.draft, *std::exchange(work.planned, {}), rules);
  }
  if (!work.copy->is_done()) return on_helper([copy = work.copy] { copy->step(); }, [] {});
  if (!work.pass && !work.is_asked_for &&
      (must_wait() || work.copy->stretch().end > context_.upper.first_held_flush(topic)))
    return end_work();
  note_sound(topic, work.copy->stretch());
  note_damage(topic, work.copy->damage());
  if (!work.pass || !can_stay_cold(*work.copy)) return swap_in(topic);
  rare_path<"compaction: cold flushes stay as they are">();
  pass_copied(work);
}

void Rewriter::require_room(const Topic& topic, const SegmentCopy& copy) const {
  std::uint64_t added = 0;
  for (const StoredFlush& flush : copy.result().flushes) added += flush.bytes();
  bool has_cold = false;
  for (const StoredFlush& flush : copy.stretch().flushes) {
    const bool is_cold = context_.is_cold(flush.segment);
    has_cold = has_cold || is_cold;
    if (!is_cold) added -= std::min(added, flush.bytes());
  }
  if (!has_cold) return;
  std::uint64_t room = cap_.room_for(topic);
  // If this copy is too young to go cold again, so are the pass's later ones, and the disk must
  // hold them all.
  if (!RewritePlanner{context_, writers_, topic}.is_due_to_go_cold(copy.stretch())) {
    added = topic.cold_bytes();
    room /= 2;
  }
  if (added <= room) return;
  throw make_error(ErrorCode::disk_full,
                   "the broker's cap has no room for {} bytes of cold records to be rewritten: "
                   "delete records, or raise the cap",
                   added);
}

bool Rewriter::can_stay_cold(const SegmentCopy& copy) {
  const std::vector<format::Replaced> parts = parts_of_segments(copy.stretch().flushes);
  return !copy.has_left_out_any() && !parts.empty() &&
         std::ranges::all_of(parts, [this](const format::Replaced& part) {
           return context_.is_cold(part.segment) && context_.segment_table.is_whole(part.segment);
         });
}

void Rewriter::note_damage(Topic& topic, const KnownDamage& found) {
  if (!found.any()) return;
  const bool is_news = !topic.has_damage();
  if (is_news) topic.damage = {};
  topic.damage.add(found);
  context_.topic_table.save(topic);
  damaged_.insert(topic.key);
  if (is_news) log(LogLevel::error, "{}", gone_around_damage(topic).what());
}

void Rewriter::note_sound(Topic& topic, const Stretch& stretch) {
  const FlushIndex damaged = std::max(topic.damage.first, topic.floor.flush);
  if (!topic.has_damage() || damaged < stretch.first || damaged >= stretch.end) return;
  rare_path<"rewriting: damage has been repaired">();
  topic.damage.first = stretch.end;
  // Later records and tombstones may have the keys of the repaired flush, so compaction starts
  // again from there.
  topic.compacted = std::min(topic.compacted, stretch.first);
  topic.tombstones_before = 0;
  context_.topic_table.save(topic);
  if (auto& pass = work_.value().pass) pass->found_repair = true;
}

void Rewriter::pass_copied(Work& work) {
  Pass& pass = work.pass.value();
  pass.copied = work.copy->stretch().end;
  pass.has_tombstones = pass.has_tombstones || work.copy->has_tombstones();
  end_copy();
}

void Rewriter::advance_pass(Topic& topic, Pass& pass) {
  pass.mapped = std::max(pass.mapped, topic.floor.flush);
  pass.copied = std::max(pass.copied, topic.floor.flush);
  if (pass.mapped < pass.map_limit) return map_keys(topic, pass);
  const FlushIndex limit = pass.sweep_end.value_or(pass.mapped);
  if (pass.copied >= limit) {
    if (!context_.with_history(topic.key, [&] { return begin_sweep(topic, pass); }))
      finish_pass(topic, pass);
    return;
  }
  RewritePlanner planner{context_, writers_, topic};
  Stretch stretch = context_.with_history(topic.key, [&] {
    if (pass.mapped_ends.empty())
      pass.mapped_ends = context_.flush_table.point_at(topic, pass.mapped).ends;
    Stretch most = planner.stretch_from(pass.copied, limit);
    planner.end_between_objects(most);
    return most;
  });
  // The disk need not hold all of a cold topic, so it comes back one copy at a time. Half of the
  // room stays for writers.
  const bool has_cold = planner.limit_cold_bytes(stretch, cap_.room_for(topic) / 2) > 0;
  pass.awaits_uploads = has_cold && context_.upper.awaits_uploads(topic);
  if (!pass.awaits_uploads) plan_copy(topic, std::move(stretch));
}

bool Rewriter::begin_sweep(const Topic& topic, Pass& pass) {
  for (const auto& object : RewritePlanner{context_, writers_, topic}.objects_to_sweep()) {
    if (!pass.swept.insert(object.id).second || context_.segment_table.drop_if_dead(object.id))
      continue;
    rare_path<"compaction: an object is swept">();
    pass.copied = object.first;
    pass.sweep_end = object.end;
    return true;
  }
  return false;
}

void Rewriter::map_keys(Topic& topic, const Pass& pass) {
  const auto stretch = std::make_shared<Stretch>(context_.with_history(topic.key, [&] {
    return RewritePlanner{context_, writers_, topic}.stretch_from(pass.mapped, pass.map_limit);
  }));
  const auto batches =
      std::make_shared<StoredBatches>(context_.config.segment_files(context_.loop.disk()), topic);
  const auto is_full = [keys = pass.keys, most = context_.thresholds.key_map_bytes] {
    return keys->bytes() >= most;
  };
  const auto damage = std::make_shared<KnownDamage>();
  const auto read_keys = [stretch, batches, damage, keys = pass.keys, is_full] {
    for (const StoredFlush& flush : stretch->flushes) {
      for (const PlacedExtent& placed : flush.extents) {
        const auto put = [&](const FoundRecord& found, const format::StoredRecord& record) {
          if (record.key) keys->put(placed.extent.partition, *record.key, found.offset);
        };
        try {
          scan_with_keys(*batches, flush, placed, keys.get(), put);
        } catch (const Error& error) {
          if (error.code() != ErrorCode::damaged) throw;
          damage->add({flush.index, flush.index + 1, error.what()});
        }
      }
      if (!is_full()) continue;
      stretch->end = flush.index + 1;
      break;
    }
  };
  topic.is_being_copied = true;
  on_helper(read_keys, [this, &topic, stretch, damage, is_full] {
    note_damage(topic, *damage);
    end_copy();
    Pass& current = work_.value().pass.value();
    current.mapped = stretch->end;
    if (!is_full()) return;
    rare_path<"compaction: its key map is full">();
    current.map_limit = current.mapped;
  });
}

// A tombstone's time runs from when no reader can get the records before it any more.
void Rewriter::finish_pass(Topic& topic, const Pass& pass) {
  looks_.succeed(topic.key);
  if (!pass.found_repair) topic.compacted = pass.mapped;
  if (!pass.found_repair && pass.tombstones_before == topic.tombstones_before) {
    topic.tombstones_before = pass.has_tombstones ? pass.mapped : 0;
    topic.tombstones_since = context_.clock.for_commit();
  }
  context_.topic_table.save(topic);
  // Other passes wait for the next look, or a topic that is written fast would be compacted without
  // a pause.
  if (work_.value().is_asked_for || pass.found_repair ||
      pass.keys->bytes() >= context_.thresholds.key_map_bytes)
    looks_.hurry(topic.key);
  end_work();
}

void Rewriter::plan_copy(Topic& topic, Stretch stretch) {
  work_.value().planned = std::move(stretch);
  work_.value().draft = context_.segment_table.add_draft(topic.key);
  topic.is_being_copied = true;
  // The check at start refuses a store that has a file of which the catalog does not know.
  is_waiting_ = true;
  context_.scheduler.after_sync([this] { is_waiting_ = false; });
}

void Rewriter::swap_in(Topic& topic) {
  Work& work = work_.value();
  const SegmentCopy& copy = *work.copy;
  require(topic.floor.flush <= copy.stretch().first, "only flushes that exist are replaced");
  require_room(topic, copy);
  const auto spare = context_.changing_history(topic, [&] {
    context_.flush_table.replace(topic, copy.stretch(), copy.result(),
                                 context_.thresholds.flushes_per_recount);
    return context_.segment_table.replace(topic, copy.stretch(), copy.result());
  });
  topic.merged = std::max(topic.merged, copy.stretch().end);
  if (work.pass) {
    rare_path<"compaction: a copy takes the place of its flushes">();
    topic.compacted_ends.resize(topic.partitions());
    for (std::size_t partition = 0; partition < work.pass->mapped_ends.size(); ++partition)
      topic.compacted_ends[partition] =
          std::max(topic.compacted_ends[partition], work.pass->mapped_ends[partition]);
  }
  context_.topic_table.save(topic);
  BytesBySegment replaced;
  for (const StoredFlush& flush : copy.stretch().flushes) replaced[flush.segment] += flush.bytes();
  objects_.shrink(topic, replaced);
  for (const format::Replaced& part : spare) collector_.free_part(topic, part);
  topics_.publish(TopicChange::rewritten, topic);
  work.draft.reset();
  if (work.pass) return pass_copied(work);
  looks_.succeed(topic.key);
  rare_path<"merging: a copy takes the place of its flushes">();
  // What was committed meanwhile can wait for the next look, unless there is a backlog.
  if (work.is_asked_for || copy.damage().any() ||
      topic.head.flush - topic.merged >= context_.thresholds.flushes_per_rewrite)
    looks_.hurry(topic.key);
  end_work();
}

void Rewriter::end_copy() {
  Work& work = work_.value();
  if (work.draft) context_.segment_table.drop_draft(*std::exchange(work.draft, {}));
  work.copy.reset();
  Topic* const topic = topics_.find(work.topic);
  if (topic == nullptr) return;
  topic->is_being_copied = false;
  topics_.publish(TopicChange::copy_ended, *topic);
}

void Rewriter::end_work() {
  if (work_) end_copy();
  work_.reset();
}

void Rewriter::fail(Topic& topic, const Error& error) {
  rare_path<"rewriting: it fails">();
  const Error named = make_error(error.code(), "cannot merge or compact topic {}: {}",
                                 quote(topic.name), error.what());
  looks_.fail(named, topic.key);
  const bool is_repeated = looks_.failures(topic.key) > 1;
  Wish& wish = wishes_[topic.key];
  wish.failure = error;
  wish.goal = 0;
  // Damage in the catalog must not keep all later flushes from being merged.
  if (error.code() == ErrorCode::damaged && is_repeated && work_ && !work_->pass &&
      !work_->is_asked_for && work_->copy) {
    topic.merged = work_->copy->stretch().end;
    context_.topic_table.save_merged_point(topic);
  }
  end_work();
}

void Rewriter::on_helper(Task work, Task then) {
  is_waiting_ = true;
  const DiskDone done =
      context_.rounds.in_round([this, then = std::move(then)](const Result<>& worked) {
        is_waiting_ = false;
        if (work_.value().is_void) return;
        if (!worked) {
          fail(topics_.at(work_.value().topic), worked.error());
        } else {
          then();
        }
      });
  context_.loop.offload_attempt(std::move(work), done);
}

}  // namespace runnel::broker
