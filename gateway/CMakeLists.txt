# The console and the OpenAPI file are built into the program.
file(READ console.html console_html)
file(READ ${PROJECT_SOURCE_DIR}/docs/openapi.yaml openapi_yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS console.html ${PROJECT_SOURCE_DIR}/docs/openapi.yaml)
configure_file(assets.cpp.in assets.cpp @ONLY)

runnel_library(gateway
  datagram_store.cpp udp_gateway.cpp udp_sockets.cpp
  http_connection.cpp http_listener.cpp http_transport.cpp peer_user.cpp
  journal_codec.cpp queue_state.cpp queue_items.cpp queue_journal.cpp work_queue.cpp queues.cpp
  admin_api.cpp call.cpp http_gateway.cpp http_guard.cpp listing.cpp metrics.cpp queue_api.cpp
  record_api.cpp simple_api.cpp watch_api.cpp ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp json.cpp)
# The command line uses this alone, and should not link the rest.
set_source_files_properties(json.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(runnel_gateway PROPERTIES UNITY_BUILD_BATCH_SIZE 12)
target_link_libraries(runnel_gateway
  PUBLIC runnel::consumer runnel::producer PRIVATE Boost::json Boost::url OpenSSL::SSL)
