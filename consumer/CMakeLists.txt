runnel_library(consumer
  broker_consumer.cpp consumer.cpp discovery.cpp feed.cpp outlet.cpp positions.cpp read_ahead.cpp
  reader_session.cpp steering.cpp stream_reader.cpp subscription.cpp)
target_link_libraries(runnel_consumer PUBLIC runnel::stream)
