find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
include(GoogleTest)

add_executable(test-actor support/actor.cpp)
runnel_internal(test-actor)
target_link_libraries(test-actor PRIVATE runnel::pubsub runnel_cli)

file(GLOB suites CONFIGURE_DEPENDS
  unit/*_test.cpp client/*_test.cpp broker/*_test.cpp faults/*_test.cpp front_ends/*_test.cpp)
add_executable(runnel_tests
  support/certificate.cpp support/process.cpp support/raw_socket.cpp support/stream_fixture.cpp ${suites})
runnel_internal(runnel_tests)
# The tests' own code need not be fast, and this way they compile in a third of the time.
target_compile_options(runnel_tests PRIVATE -O0)
# One file alone knows these paths, so that another checkout finds the rest in the compiler's cache.
set_property(SOURCE support/process.cpp PROPERTY COMPILE_DEFINITIONS
  PROGRAM_DIRECTORY="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" GOLDEN_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}/golden")
target_link_libraries(runnel_tests PRIVATE
  runnel::broker runnel::gateway runnel::kafka runnel::pubsub runnel::queue runnel_cli runnel_follow PkgConfig::runnel_kafka_codecs GTest::gmock_main rapidcheck SQLite::SQLite3)
add_dependencies(runnel_tests
  broker-server embedded-bus read-process-write reviews runnel stream-consumer stream-producer test-actor)

function(add_pass suffix filter variable)
  gtest_discover_tests(runnel_tests DISCOVERY_TIMEOUT 60 TEST_SUFFIX "${suffix}" TEST_FILTER "${filter}"
                       PROPERTIES ENVIRONMENT ${variable})
endfunction()
# The suite runs on each implementation of the file seam. Unoptimised, only its core runs again.
set(again *)
if(CMAKE_BUILD_TYPE STREQUAL Debug)
  set(again *Contract.*:Writer*:Reader*:Atomic.*:Entry.Tls*-*Chaos*)
endif()
add_pass("" * RUNNEL_IO=)
add_pass(" (relayed)" ${again} RUNNEL_ACCESS=relayed)
add_pass(" (pwrite)" ${again} RUNNEL_IO=pwrite)

find_package(Python3 REQUIRED)
set(python_path PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/support)
file(GLOB http_suites CONFIGURE_DEPENDS http/test_*.py)
foreach(suite ${http_suites})
  string(REGEX REPLACE ".*/test_(.*)[.]py" [[\1]] subject ${suite})
  add_test(NAME Http.${subject} COMMAND Python3::Interpreter -B -m unittest test_${subject}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/http)
  set_tests_properties(Http.${subject} PROPERTIES ENVIRONMENT "${python_path};RUNNEL_BUILD_TYPE=${CMAKE_BUILD_TYPE}" ENVIRONMENT_MODIFICATION
    "PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PATH=path_list_append:${PROJECT_SOURCE_DIR}/build/promtool/usr/bin;PATH=path_list_append:${PROJECT_SOURCE_DIR}/build/nginx/usr/sbin")
endforeach()

if(RUNNEL_BUILD_PYTHON)
  foreach(subject python readme setup)
    add_test(NAME Python.${subject} COMMAND ${Python_EXECUTABLE} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${subject})
    set_tests_properties(Python.${subject} PROPERTIES
      ENVIRONMENT "${python_path}:${PROJECT_BINARY_DIR}/python;RUNNEL_BUILD=${PROJECT_BINARY_DIR}"
      ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  endforeach()
endif()

# Those that need only a Python client. ./dev kafka-test runs the rest.
set(python_with_tools ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
if(EXISTS ${python_with_tools})
  foreach(subject access crashes gateway members stalls)
    add_test(NAME Kafka.${subject} COMMAND ${python_with_tools} -B -m pytest -q -p no:cacheprovider
             ${CMAKE_CURRENT_SOURCE_DIR}/kafka/test_${subject}.py)
    set_tests_properties(Kafka.${subject} PROPERTIES ENVIRONMENT ${python_path}
      ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  endforeach()
  # The sanitizers see what it asks for in the HTTP tests.
  if(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
    add_test(NAME Console COMMAND ${python_with_tools} -B -m unittest test_console
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/console)
    set_tests_properties(Console PROPERTIES COST 100 ENVIRONMENT ${python_path}:${CMAKE_CURRENT_SOURCE_DIR}/http
      ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  endif()
  add_executable(broker-server-next standby/next_version.cpp $<TARGET_OBJECTS:broker-server>)
  runnel_internal(broker-server-next)
  get_target_property(server_libraries broker-server LINK_LIBRARIES)
  target_link_libraries(broker-server-next PRIVATE ${server_libraries})
  foreach(subject durability refusals rolling_upgrade take_over)
    add_test(NAME Standby.${subject} COMMAND ${python_with_tools} -B -m pytest -q -p no:cacheprovider
             ${CMAKE_CURRENT_SOURCE_DIR}/standby/test_${subject}.py)
    set_tests_properties(Standby.${subject} PROPERTIES ENVIRONMENT ${python_path}
      ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  endforeach()
  set(seaweedfs ${PROJECT_SOURCE_DIR}/build/seaweedfs/bin)
  function(add_upgrade_test subject)
    add_test(NAME Upgrade.${subject} COMMAND ${python_with_tools} -B -m pytest -q -p no:cacheprovider
             ${CMAKE_CURRENT_SOURCE_DIR}/upgrade/test_${subject}.py)
    set_tests_properties(Upgrade.${subject} PROPERTIES ENVIRONMENT ${python_path}:${CMAKE_CURRENT_SOURCE_DIR}/kafka
      ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PATH=path_list_append:${seaweedfs}")
  endfunction()
  add_upgrade_test(store)
  if(EXISTS ${seaweedfs}/weed)
    add_upgrade_test(journal)
    set(chosen)
    if(NOT RUNNEL_BUILD_PYTHON)
      set(chosen --ignore=${CMAKE_CURRENT_SOURCE_DIR}/cold/test_python.py)
    endif()
    # Unoptimised, only those in which the threads differ.
    if(CMAKE_BUILD_TYPE STREQUAL Debug)
      list(APPEND chosen -k "every_reader or merged_first or compaction or not_notice or keep_the_broker or kafka or needs_nothing")
    endif()
    add_test(NAME Cold COMMAND ${python_with_tools} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/cold ${chosen})
    set_tests_properties(Cold PROPERTIES COST 100 TIMEOUT 900 ENVIRONMENT ${python_path}:${PROJECT_BINARY_DIR}/python
      ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PATH=path_list_append:${seaweedfs}")
  endif()
endif()

foreach(route find_package FetchContent deb)
  add_test(NAME Package.${route} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/run ${route} ${PROJECT_BINARY_DIR})
  set_tests_properties(Package.${route} PROPERTIES LABELS package COST 200 TIMEOUT 900 SKIP_RETURN_CODE 77)
endforeach()
add_subdirectory(fuzz)
add_subdirectory(sim)
