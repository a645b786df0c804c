# The console and the OpenAPI file are built into the program.
file(READ http/console.html console_html)
file(READ ${PROJECT_SOURCE_DIR}/docs/openapi.yaml openapi_yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS http/console.html ${PROJECT_SOURCE_DIR}/docs/openapi.yaml)
configure_file(http/assets.cpp.in assets.cpp @ONLY)

runnel_library(gateway)
target_sources(runnel_gateway PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
target_link_libraries(runnel_gateway PUBLIC runnel::consumer runnel::producer
  PRIVATE runnel::kafka runnel::queue runnel::json_forms Boost::json Boost::url OpenSSL::SSL)
