runnel_library(stream)
runnel_replaceable(io/direct_segments.cpp io/ring.cpp io/segment_tail.cpp)
target_link_libraries(runnel_stream
  PUBLIC runnel::format Threads::Threads
  PRIVATE OpenSSL::SSL PkgConfig::runnel_uring)
