add_library(runnel_sim OBJECT
  machine.cpp network.cpp scheduler.cpp sim_disk.cpp sim_journal.cpp sim_memory.cpp sim_objects.cpp sqlite_vfs.cpp storage.cpp history.cpp world.cpp
  actor.cpp atomic_actors.cpp reader_actor.cpp writer_actor.cpp audits.cpp backup.cpp cast.cpp faults.cpp operator.cpp scenario.cpp
  async_actor.cpp kafka_client.cpp kafka_connection.cpp kafka_consumer.cpp kafka_group_history.cpp kafka_host.cpp kafka_member.cpp kafka_producer.cpp sim_acceptor.cpp
  idle_group.cpp queue_actor.cpp shipper_actor.cpp twin.cpp user_keeper.cpp)
runnel_internal(runnel_sim)
target_link_libraries(runnel_sim PUBLIC runnel::broker runnel::consumer runnel::kafka runnel::producer runnel::queue SQLite::SQLite3)

add_library(runnel_sim_main OBJECT main.cpp)
runnel_internal(runnel_sim_main)
target_link_libraries(runnel_sim_main PRIVATE runnel_sim)

add_executable(runnel_sim_tests bundles_test.cpp chores_test.cpp clock_test.cpp cold_test.cpp counting_test.cpp kafka_test.cpp meetings_test.cpp migration_test.cpp queue_migration_test.cpp queue_model_test.cpp queue_test.cpp rewriting_test.cpp scripted_test.cpp)
set_property(SOURCE migration_test.cpp queue_migration_test.cpp PROPERTY COMPILE_DEFINITIONS GOLDEN_DIRECTORY="${PROJECT_SOURCE_DIR}/tests/golden")
runnel_internal(runnel_sim_tests)
target_compile_options(runnel_sim_tests PRIVATE -O0)
target_link_libraries(runnel_sim_tests PRIVATE runnel_sim GTest::gmock_main)
gtest_discover_tests(runnel_sim_tests DISCOVERY_TIMEOUT 60 PROPERTIES LABELS one-thread)

add_executable(runnel-sim)
target_link_libraries(runnel-sim PRIVATE runnel_sim runnel_sim_main)
if(CMAKE_BUILD_TYPE STREQUAL Release)
  add_test(NAME Simulation.Seeds COMMAND runnel-sim --rare-paths 1 2000)
else()
  add_test(NAME Simulation.Seeds COMMAND runnel-sim 1 20)
  set_tests_properties(Simulation.Seeds PROPERTIES LABELS one-thread)
  return()
endif()

# Builds the simulation with a bug planted in copies of some files. Its test passes only if the checker
# then reports `complaint`. The remaining arguments are triples: a file, its old text and the new.
function(add_mutant name complaint)
  while(ARGN)
    list(POP_FRONT ARGN file old new)
    string(MAKE_C_IDENTIFIER ${name}_${file} copy)
    if(NOT copy IN_LIST copies)
      list(APPEND copies ${copy})
      file(READ ${PROJECT_SOURCE_DIR}/${file} ${copy})
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
    endif()
    string(FIND "${${copy}}" "${old}" found)
    if(found EQUAL -1)
      message(FATAL_ERROR "${file} no longer has '${old}', which the mutant ${name} replaces")
    endif()
    string(REPLACE "${old}" "${new}" ${copy} "${${copy}}")
  endwhile()
  add_executable(${name})
  foreach(copy ${copies})
    file(GENERATE OUTPUT ${copy}.cpp CONTENT "${${copy}}")
    target_sources(${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${copy}.cpp)
  endforeach()
  runnel_internal(${name})
  target_compile_options(${name} PRIVATE -O0 -w)
  set_target_properties(${name} PROPERTIES
    EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE runnel_sim runnel_sim_main)
  if(NOT first_seed_of_${name})
    set(first_seed_of_${name} 1)
  endif()
  add_test(NAME Simulation.Catches.${name} COMMAND ${name} --until "${complaint}" ${first_seed_of_${name}} 20000)
  set_tests_properties(Simulation.Catches.${name} PROPERTIES TIMEOUT 900
    PASS_REGULAR_EXPRESSION "seed [0-9]+ failed: [^\n]*(${complaint})")
endfunction()

# One seed in hundreds or thousands shows these. A change to what the seeds draw only makes the search longer again.
set(first_seed_of_floor-forgets-skipped-offsets 5475)
set(first_seed_of_receipts-go-with-their-topic 7359)
set(first_seed_of_late-upload-is-forgotten 888)
set(first_seed_of_damage-drops-everyone 772)
set(first_seed_of_claim-cuts-one-flush-too-many 621)
set(first_seed_of_deposed-leader-commits 515)

add_mutant(no-data-sync "cannot read offsets|does not have the bytes"
  producer/engine/appender.cpp "if (!must_sync())" "if (true)")
add_mutant(no-directory-sync "the file is missing|was lost from|does not have the bytes"
  stream/io/direct_segments.cpp "loop_.disk().sync_directory(path.parent_path())" "(void)0")
add_mutant(no-catalog-sync "lost|deleted|older than the segments|two records|the next is"
  broker/catalog/catalog.cpp "    database_.sync_log()" "    (void)0")
add_mutant(told-before-the-background-sync "lost|deleted|older than the segments|two records|the next is"
  broker/commit_loop.cpp ".after = topic.head_point" ".after = {}"
  broker/commit_loop.cpp ".after = answer.after" ".after = answer.message.AsCommitted() ? SyncPoint{} : answer.after")
add_mutant(no-duplicate-check "is repeated|is not a copy"
  broker/log/sequencer.cpp "flush.sequence >= writer.next_sequence" "true"
  broker/log/sequencer.cpp "flush.sequence != writer.next_sequence" "flush.sequence > writer.next_sequence"
  broker/log/sequencer.cpp "extent.file_offset != end" "false"
  broker/log/sequencer.cpp "writer.next_sequence = flush.sequence + 1" "++writer.next_sequence"
  broker/log/sequencer.cpp "add_receipt(writer.id, flush.sequence," "add_receipt(writer.id, writer.next_sequence - 1,")
add_mutant(receipts-go-with-their-topic "was reported as failed|was lost from|the notification is refused"
  broker/log/sequencer.cpp "writers_.at(client, TopicKey{flush.topic}," "writers_.at(client, topics_.at(TopicKey{flush.topic}).key,"
  broker/log/sequencer.cpp "receipt->fingerprint != 0" "false")
add_mutant(floor-forgets-skipped-offsets "the end of|names two records|is past the end|cannot be found"
  broker/log/retention.cpp "return is_old_or_spare(point.time, point.bytes) ||" "return false &&"
  broker/log/retention.cpp "passed == 0 ? floor : context_.flush_table.point_at(topic, floor.flush)"
                       "floor.flush == topic.head.flush ? topic.head : floor")
add_mutant(damage-drops-everyone "is stuck: it has no error"
  broker/readers/notifier.cpp "catch (const Error&) {\n      return pass_damage" "catch (const Error& error) {\n      throw CatalogFailure{error}, pass_damage"
  broker/commit_loop.cpp "damage_.unwritable.size() == fenced" "false")
add_mutant(claim-cuts-one-flush-too-many "at most 32 flushes unanswered"
  producer/engine/write_buffer.cpp "complete_.empty() && may_cut()" "complete_.empty()"
  producer/engine/write_buffer.cpp "if (may_cut()) cut()" "cut()")
add_mutant(remount-goes-unnoticed "the end of|names two records|is past the end"
  broker/log/buffered_topics.cpp "topic->head.flush >= last.flushes" "true")
add_mutant(ring-reuses-a-slot-too-soon "rooms in use overlap"
  stream/io/ring.cpp "!in_use_.empty() &&" "false &&")
add_mutant(zeros-go-over-records "cannot read offsets|does not have the bytes"
  stream/io/segment_tail.cpp " && way_ != Way::growth" " || true"
  stream/io/segment_tail.cpp "way == Way::direct" "false")
add_mutant(fenced-writer-goes-on "after it was fenced|two records"
  broker/log/writers.cpp "if (writer.role == WriterRole::fenced) throw" "if (false) throw")
add_mutant(mandate-is-not-unlinked "lost|two records|is repeated|is past the end"
  broker/log/mandates.cpp "disk.remove_now(mandate_path(" "(void)(mandate_path(")
add_mutant(mandate-ends-without-its-flushes "lost|two records|is past the end"
  broker/log/mandates.cpp "    take_in(topic, writer)" "    (void)0")
add_mutant(copy-is-not-synced "cannot read offsets|has lost its files|cannot be found"
  broker/rewriting/segment_copy.cpp "file_->sync_now()" "(void)0")
add_mutant(compaction-drops-the-latest "was lost from"
  broker/rewriting/segment_copy.cpp "*record.key, offset)" "*record.key, offset - 1)")
add_mutant(merging-changes-times "has changed|has moved"
  broker/rewriting/segment_copy.cpp "found.batch_time == batch.time" "true")
add_mutant(revoked-reader-stays-connected "has no right to"
  broker/commit_loop.cpp "sessions_.close_those_of(chosen)" "(void)0")
add_mutant(kafka-tags-are-not-stored "is repeated|was refused"
  gateway/kafka/sequences.cpp "  tags.push_back(" "  if (false) tags.push_back(")
add_mutant(kafka-old-generation-commits "does not own"
  gateway/kafka/coordinator.cpp "request.generation != group.generation" "false")
add_mutant(kafka-fetch-skips-a-batch "unannounced|skipped"
  gateway/kafka/fetching.cpp "if (found.batch && !add(part, found.batch)) break" "if (found.batch) add(part, found.batch)")
add_mutant(kafka-position-is-acked-early "position of a Kafka group was lost|Kafka group was lost"
  gateway/kafka/positions.cpp "co_await requester_.admin.ask(" "co_await std::suspend_never{}, (void)requester_.admin.ask(")
add_mutant(deposed-leader-commits "lost|two records|is repeated|is past the end"
  broker/journal/journal_keeper.cpp "journal_.append(term_.epoch, entry)" "journal_.append(term_.epoch, entry) || true")
add_mutant(bookmark-is-not-compared "is repeated"
  broker/log/tags.cpp "(stored ? stored->value : \"\") == tag.replaces" "true")
add_mutant(tag-forgets-its-record "does not have the offset of its record"
  producer/engine/flush.cpp "tag.offset = position.offset" "tag.offset = 0")
add_mutant(object-is-not-checked "cannot read offsets|has lost its files|cannot be found"
  broker/cold/upload.cpp "!reader.read(object_.segment, placed.extent)" "true"
  broker/cold/upload.cpp "read_back_checksum_ != sent_checksum_" "false")
add_mutant(late-upload-is-forgotten "left objects behind"
  broker/cold/janitor.cpp "if (objects_.stop_awaiting(object))" "if (objects_.stop_awaiting(object) && false)")
add_mutant(lost-claim-goes-unnoticed "has lost its files"
  broker/cold/claim_keeper.cpp "key.empty() || key != key_" "true")
add_mutant(forgetting-is-not-stored "is back"
  broker/catalog/position_table.cpp "catalog_.write(\"DELETE FROM slots WHERE topic = ? AND group_name = ?\", topic, group)" "(void)0")
add_mutant(lease-is-not-synced "is handed out while it is leased|a lease ends too soon"
  broker/queues/takers.cpp "if (take.lease) context_.catalog.require(Sync::before_telling)" "(void)0")
add_mutant(letter-outlives-its-redrive "is repeated"
  broker/queues/courier.cpp "clean.starts.back() = trip.end" "clean.starts.back() = trip.end - 1")
