# The console and the OpenAPI file are built into the program.
set(console_scripts dom.js format.js api.js lists.js group.js topic.js record.js main.js)
foreach(name ${console_scripts})
  file(READ console/${name} script)
  string(APPEND console_script "${script}")
endforeach()
file(READ console/style.css console_style)
file(READ console/page.html console_html)
string(CONFIGURE "${console_html}" console_html @ONLY)
file(READ ${PROJECT_SOURCE_DIR}/docs/openapi.yaml openapi_yaml)
file(GLOB console_files console/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${console_files} ${PROJECT_SOURCE_DIR}/docs/openapi.yaml)
configure_file(http/assets.cpp.in assets.cpp @ONLY)

# Kafka's part is a library of its own, so that the simulation need not build HTTP.
runnel_library(gateway_net net)
target_link_libraries(runnel_gateway_net PUBLIC runnel::async)

runnel_library(kafka kafka)
runnel_replaceable(kafka/coordinator.cpp kafka/fetching.cpp kafka/positions.cpp kafka/sequences.cpp)
target_link_libraries(runnel_kafka PUBLIC runnel::gateway_net
  PRIVATE PkgConfig::runnel_codecs PkgConfig::runnel_kafka_codecs)

runnel_library(gateway http udp)
target_sources(runnel_gateway PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
target_link_libraries(runnel_gateway PUBLIC runnel::consumer runnel::producer
  PRIVATE runnel::kafka runnel::queue runnel::json_forms Boost::json Boost::url OpenSSL::SSL)
