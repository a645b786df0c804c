runnel_library(broker)
runnel_replaceable(queues/courier.cpp queues/takers.cpp commit_loop.cpp catalog/catalog.cpp catalog/position_table.cpp cold/claim_keeper.cpp cold/janitor.cpp cold/upload.cpp journal/journal_keeper.cpp log/buffered_topics.cpp log/mandates.cpp log/retention.cpp
  log/sequencer.cpp log/tags.cpp log/writers.cpp readers/notifier.cpp rewriting/segment_copy.cpp)
# The test of a rolling upgrade links its own schema in the place of this one.
set_source_files_properties(catalog/schema.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(runnel_broker PUBLIC runnel::stream PRIVATE SQLite::SQLite3 PkgConfig::runnel_postgres PkgConfig::runnel_curl OpenSSL::SSL)
target_compile_definitions(runnel_broker PRIVATE SQLITE_ENABLE_PREUPDATE_HOOK)
