add_executable(use_objects EXCLUDE_FROM_ALL use_objects.c)
target_link_libraries(use_objects PRIVATE core)
add_dependencies(tests use_objects)
