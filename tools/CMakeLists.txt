find_package(CLI11 CONFIG REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_library(runnel_cli STATIC ${cli_sources})
runnel_internal(runnel_cli)
target_compile_definitions(runnel_cli PRIVATE RUNNEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(runnel_cli PUBLIC runnel::json_forms CLI11::CLI11 Boost::json)
# CLI11 is large, and parsing a command line needs no optimiser.
set_source_files_properties(cli/arguments.cpp cli/config_file.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(GLOB follow_sources CONFIGURE_DEPENDS follow/*.cpp)
add_library(runnel_follow STATIC ${follow_sources})
runnel_internal(runnel_follow)
target_link_libraries(runnel_follow PUBLIC runnel::producer PRIVATE PkgConfig::runnel_codecs PkgConfig::runnel_kafka_codecs)

add_executable(broker-server broker_main.cpp front_ends.cpp)
runnel_internal(broker-server)
target_link_libraries(broker-server PRIVATE runnel_cli runnel::broker runnel::gateway)

file(GLOB store_commands CONFIGURE_DEPENDS store/*.cpp)
add_executable(runnel-store store_main.cpp ${store_commands})
runnel_internal(runnel-store)
target_link_libraries(runnel-store PRIVATE runnel_cli runnel_bench runnel::broker runnel::consumer runnel::producer)

file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
add_executable(runnel runnel_main.cpp ${commands})
runnel_internal(runnel)
target_link_libraries(runnel PRIVATE runnel_cli runnel_follow runnel::consumer runnel::producer runnel::queue)
add_dependencies(runnel runnel-store)

install(TARGETS broker-server runnel runnel-store)
install(TARGETS broker-server runnel runnel-store DESTINATION runnel/bin COMPONENT python EXCLUDE_FROM_ALL)
