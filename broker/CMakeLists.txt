runnel_library(broker
  assignment.cpp audit.cpp ballast.cpp broker_core.cpp broker_server.cpp buffered_topics.cpp
  catalog.cpp commit_clock.cpp catalog_directory.cpp catalog_image.cpp catalog_pages.cpp checksummed_vfs.cpp data_directory.cpp
  dispatcher.cpp grants.cpp group_admin.cpp groups.cpp maintenance.cpp named_subscribers.cpp reaper.cpp relay.cpp
  retention.cpp seek.cpp sequencer.cpp sessions.cpp sqlite.cpp store.cpp store_access.cpp store_view.cpp topics.cpp
  witness_file.cpp writers.cpp)
# The tests link altered copies of these in their place.
set_source_files_properties(broker_core.cpp buffered_topics.cpp catalog.cpp dispatcher.cpp retention.cpp sequencer.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(runnel_broker PUBLIC runnel::stream PRIVATE SQLite::SQLite3)
