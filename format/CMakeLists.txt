set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/wire_generated.h
  COMMAND flatbuffers::flatc --cpp --cpp-std c++17 --scoped-enums --gen-object-api -o ${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/wire.fbs
  DEPENDS wire.fbs)
add_custom_target(runnel_wire_schema DEPENDS ${generated}/wire_generated.h)

runnel_library(format)
target_link_libraries(runnel_format PRIVATE PkgConfig::runnel_isal PkgConfig::runnel_codecs)
