runnel_library(producer
  appender.cpp broker_producer.cpp flush.cpp intake.cpp pipeline.cpp producer.cpp stream_writer.cpp)
target_link_libraries(runnel_producer PUBLIC runnel::stream)
