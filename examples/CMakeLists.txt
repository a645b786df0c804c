# Examples see only the public headers, as a user's program does.
function(runnel_example name)
  string(REPLACE "-" "_" source ${name})
  add_executable(${name} ${source}.cpp)
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

runnel_example(stream-producer runnel::producer)
runnel_example(stream-consumer runnel::consumer)
runnel_example(read-process-write runnel::consumer runnel::producer)
runnel_example(embedded-bus runnel::broker runnel::consumer runnel::producer)
add_subdirectory(reviews)
