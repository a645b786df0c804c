runnel_library(producer)
runnel_replaceable(engine/appender.cpp engine/write_buffer.cpp)
target_link_libraries(runnel_producer PUBLIC runnel::stream)
