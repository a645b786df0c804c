runnel_library(broker)
runnel_replaceable(commit_loop.cpp catalog/catalog.cpp log/buffered_topics.cpp log/leases.cpp log/retention.cpp
  log/sequencer.cpp log/writers.cpp readers/notifier.cpp rewriting/segment_copy.cpp)
target_link_libraries(runnel_broker PUBLIC runnel::stream PRIVATE SQLite::SQLite3)
