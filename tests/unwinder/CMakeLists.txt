# Only `make test-unwinder` builds it.
add_executable(compare_unwinders EXCLUDE_FROM_ALL compare.c theirs.c)
target_link_libraries(compare_unwinders PRIVATE core)
