runnel_library(producer)
runnel_replaceable(engine/appender.cpp engine/flush.cpp engine/write_buffer.cpp)
target_link_libraries(runnel_producer PUBLIC runnel::stream)

# Without it, a prefetch for writing only reads. Processors that lack the instruction pass over it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(runnel_producer PRIVATE -mprfchw)
endif()
