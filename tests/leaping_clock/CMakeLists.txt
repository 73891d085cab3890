add_library(leaping_clock MODULE EXCLUDE_FROM_ALL leaping_clock.c)
add_dependencies(tests leaping_clock)
