runnel_library(stream
  address.cpp admin.cpp admission.cpp buffer.cpp client.cpp connection.cpp credentials.cpp
  direct_segments.cpp errors.cpp file_systems.cpp local_disk.cpp log.cpp messages.cpp names.cpp
  pattern.cpp relayed_segments.cpp small_files.cpp tls.cpp uring_queue.cpp loop_thread.cpp tcp_socket.cpp
  tcp_endpoints.cpp)
# The tests link an altered copy of this in its place.
set_source_files_properties(direct_segments.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(runnel_stream
  PUBLIC runnel::format Threads::Threads
  PRIVATE OpenSSL::SSL PkgConfig::runnel_uring spdlog::spdlog)
