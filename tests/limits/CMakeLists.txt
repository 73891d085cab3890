add_executable(past_limits EXCLUDE_FROM_ALL past_limits.c)
target_link_libraries(past_limits PRIVATE core PkgConfig::CMOCKA)
target_include_directories(past_limits PRIVATE ../unit)
target_compile_options(past_limits PRIVATE -Wno-unused-parameter)
add_dependencies(tests past_limits)

add_library(troubled_disk MODULE EXCLUDE_FROM_ALL troubled_disk.c)
add_dependencies(tests troubled_disk)
