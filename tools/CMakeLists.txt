find_package(CLI11 CONFIG REQUIRED)

add_library(runnel_tool_support STATIC arguments.cpp config_file.cpp output.cpp progress.cpp times.cpp values.cpp)
runnel_internal(runnel_tool_support)
target_link_libraries(runnel_tool_support PUBLIC runnel::gateway CLI11::CLI11 Boost::json)

add_executable(broker-server broker_main.cpp)
runnel_internal(broker-server)
target_link_libraries(broker-server PRIVATE runnel_tool_support  runnel::broker)

add_executable(runnel bench_command.cpp consume.cpp consumption.cpp group_commands.cpp output_backlog.cpp
  produce.cpp runnel_main.cpp salvage.cpp segment_scan.cpp store_commands.cpp subscribe.cpp topic_commands.cpp)
runnel_internal(runnel)
target_link_libraries(runnel PRIVATE runnel_tool_support runnel_bench runnel::broker runnel::consumer runnel::producer)

# CLI11 and <regex> are large, and parsing a command line needs no optimiser.
set_source_files_properties(arguments.cpp config_file.cpp times.cpp PROPERTIES COMPILE_OPTIONS -O0)

install(TARGETS broker-server runnel)
target_compile_definitions(runnel_tool_support PRIVATE RUNNEL_VERSION="${PROJECT_VERSION}")
