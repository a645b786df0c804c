runnel_library(producer
  appender.cpp atomic_commit.cpp atomic_writer.cpp broker_producer.cpp flush.cpp intake.cpp
  partitioner.cpp pipeline.cpp producer.cpp publisher.cpp router.cpp stream_writer.cpp)
# The tests link altered copies of these in their place.
set_source_files_properties(appender.cpp intake.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(runnel_producer PUBLIC runnel::stream)
