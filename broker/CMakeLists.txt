runnel_library(broker
  assignment.cpp audit.cpp broker_core.cpp broker_server.cpp buffered_topics.cpp catalog.cpp
  data_directory.cpp dispatcher.cpp group_admin.cpp groups.cpp reaper.cpp retention.cpp
  seek.cpp sequencer.cpp sessions.cpp
  sqlite.cpp store.cpp topics.cpp writers.cpp)
target_link_libraries(runnel_broker PUBLIC runnel::stream PRIVATE SQLite::SQLite3)
