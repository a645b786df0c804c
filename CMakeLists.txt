cmake_minimum_required(VERSION 3.22)
project(runnel VERSION 0.1.0 DESCRIPTION "A streaming log whose records bypass the broker" LANGUAGES CXX)

option(RUNNEL_BUILD_TOOLS "Build broker-server, runnel and the examples" ${PROJECT_IS_TOP_LEVEL})
option(RUNNEL_BUILD_TESTS "Build the test suite" ${PROJECT_IS_TOP_LEVEL})
option(RUNNEL_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(format)
add_subdirectory(stream)
add_subdirectory(broker)
add_subdirectory(producer)
add_subdirectory(consumer)
