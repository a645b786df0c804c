find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(runnel_python NOMINSIZE NB_SUPPRESS_WARNINGS
  src/lifetimes.cpp src/managing.cpp src/module.cpp src/options.cpp src/reading.cpp src/record.cpp src/users.cpp
  src/writing.cpp)
runnel_internal(runnel_python)
target_link_libraries(runnel_python PRIVATE runnel::broker runnel::consumer runnel::producer)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
install(TARGETS runnel_python LIBRARY DESTINATION runnel COMPONENT python EXCLUDE_FROM_ALL)

# With the sources beside the module, this folder of the build can go on PYTHONPATH.
set_target_properties(runnel_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/runnel)
foreach(name __init__.py _native.pyi _workers.py errors.py py.typed)
  configure_file(runnel/${name} runnel/${name} COPYONLY)
endforeach()
