runnel_library(stream
  address.cpp admin.cpp buffer.cpp client.cpp connection.cpp credentials.cpp errors.cpp
  local_disk.cpp log.cpp loop_thread.cpp messages.cpp names.cpp uring_queue.cpp)
target_link_libraries(runnel_stream
  PUBLIC runnel::format Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::runnel_uring spdlog::spdlog)
