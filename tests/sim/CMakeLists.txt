add_library(runnel_sim OBJECT
  actors.cpp history.cpp machine.cpp network.cpp scenario.cpp scheduler.cpp sim_disk.cpp
  sqlite_vfs.cpp storage.cpp)
runnel_internal(runnel_sim)
set_target_properties(runnel_sim PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(runnel_sim PUBLIC runnel::broker runnel::consumer runnel::producer SQLite::SQLite3)

add_library(runnel_sim_main OBJECT main.cpp)
runnel_internal(runnel_sim_main)
target_link_libraries(runnel_sim_main PRIVATE runnel_sim)

add_executable(runnel_sim_tests scripted_test.cpp)
runnel_internal(runnel_sim_tests)
target_compile_options(runnel_sim_tests PRIVATE -O0)
target_link_libraries(runnel_sim_tests PRIVATE runnel_sim GTest::gmock_main)
gtest_discover_tests(runnel_sim_tests DISCOVERY_TIMEOUT 60)

add_executable(runnel-sim)
target_link_libraries(runnel-sim PRIVATE runnel_sim runnel_sim_main)
if(CMAKE_BUILD_TYPE STREQUAL Release)
  add_test(NAME Simulation.Seeds COMMAND runnel-sim 1 400)
else()
  add_test(NAME Simulation.Seeds COMMAND runnel-sim 1 20)
  return()
endif()

# Builds the simulation with one safeguard cut out of a copy of `file`. Its test passes only if the
# checker then reports `complaint`. The remaining arguments are pairs of old and new text.
function(add_mutant name file complaint)
  file(READ ${PROJECT_SOURCE_DIR}/${file} source)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  while(ARGN)
    list(POP_FRONT ARGN old new)
    string(FIND "${source}" "${old}" found)
    if(found EQUAL -1)
      message(FATAL_ERROR "${file} no longer has '${old}', which the mutant ${name} replaces")
    endif()
    string(REPLACE "${old}" "${new}" source "${source}")
  endwhile()
  file(GENERATE OUTPUT ${name}.cpp CONTENT "${source}")
  add_executable(${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  runnel_internal(${name})
  target_compile_options(${name} PRIVATE -O0 -w)
  set_target_properties(${name} PROPERTIES
    EXPORT_COMPILE_COMMANDS OFF RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE runnel_sim runnel_sim_main)
  add_test(NAME Simulation.Catches.${name} COMMAND ${name} 1 400)
  set_tests_properties(Simulation.Catches.${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "seed [0-9]+ failed: [^\n]*(${complaint})")
endfunction()

add_mutant(no-data-sync producer/appender.cpp "cannot read offsets"
  "if (!must_sync())" "if (true)")
add_mutant(no-directory-sync stream/direct_segments.cpp "the file is missing|was lost from buffered"
  "loop_.disk().sync_directory(path.parent_path())" "(void)0")
add_mutant(no-catalog-sync broker/catalog.cpp "lost|deleted|older than the segments|two records"
  "std::exchange(needs_sync_, false)" "false")
add_mutant(no-duplicate-check broker/sequencer.cpp "is repeated|is not a copy"
  "flush.sequence >= writer.next_sequence" "true"
  "flush.sequence != writer.next_sequence" "flush.sequence > writer.next_sequence"
  "extent.file_offset != end" "false"
  "writer.next_sequence = flush.sequence + 1" "++writer.next_sequence"
  "add_receipt(writer.id, flush.sequence," "add_receipt(writer.id, writer.next_sequence - 1,")
