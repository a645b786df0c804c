find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(help ${PROJECT_BINARY_DIR}/generated/python_help.inc)
add_custom_command(OUTPUT ${help} DEPENDS make_help.py runnel/_native.pyi WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND ${Python_EXECUTABLE} make_help.py runnel/_native.pyi ${help})
set(offloaded ${CMAKE_CURRENT_BINARY_DIR}/runnel/aio/_offloaded.py)
add_custom_command(OUTPUT ${offloaded} DEPENDS make_aio.py runnel/_native.pyi WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND ${Python_EXECUTABLE} make_aio.py runnel/_native.pyi ${offloaded})
add_custom_target(runnel_python_help DEPENDS ${help} ${offloaded})
install(FILES ${offloaded} DESTINATION runnel/aio COMPONENT python EXCLUDE_FROM_ALL)

file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(runnel_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
runnel_internal(runnel_python)
add_dependencies(runnel_python runnel_python_help)
target_compile_definitions(runnel_python PRIVATE PY_SSIZE_T_CLEAN RUNNEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(runnel_python PRIVATE runnel::broker runnel::queue)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
install(TARGETS runnel_python LIBRARY DESTINATION runnel COMPONENT python EXCLUDE_FROM_ALL)

# With the sources beside the module, this folder of the build can go on PYTHONPATH.
set_target_properties(runnel_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/runnel)
file(GLOB_RECURSE package CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} runnel/*.py runnel/*.pyi runnel/py.typed)
foreach(name ${package})
  configure_file(${name} ${name} COPYONLY)
endforeach()
