runnel_library(stream)
runnel_replaceable(io/direct_segments.cpp io/ring.cpp io/segment_tail.cpp)
# Asio's TLS has a static initialiser, which only programs with a gateway should link.
set_source_files_properties(os/tcp_acceptor.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(runnel_stream
  PUBLIC runnel::format Threads::Threads
  PRIVATE OpenSSL::SSL PkgConfig::runnel_uring)
