# `storms` builds what `make test-storms` needs beyond `tests`: the workload, and the library under ThreadSanitizer.
add_custom_target(storms)
if(NOT TARGET gpu-ranges)
	return()
endif()
set(CMAKE_SKIP_BUILD_RPATH ON)

add_executable(storm EXCLUDE_FROM_ALL storm.c)
target_include_directories(storm SYSTEM PRIVATE ${KERNLIGHT_CUDA_INCLUDE})
target_include_directories(storm PRIVATE ../standin)
target_compile_options(storm PRIVATE -Wno-unused-parameter)
target_link_libraries(storm PRIVATE standin-cudart standin-cuda)
add_library(unloadable MODULE EXCLUDE_FROM_ALL unloadable.c)
set_target_properties(unloadable PROPERTIES LIBRARY_OUTPUT_DIRECTORY ../standin/lib)

file(GLOB library_sources CONFIGURE_DEPENDS ${CMAKE_SOURCE_DIR}/src/inject/*.c ${CMAKE_SOURCE_DIR}/src/unwind/*.c)
add_library(inject-tsan OBJECT EXCLUDE_FROM_ALL ${library_sources})
target_compile_options(inject-tsan PRIVATE -fsanitize=thread -fvisibility=hidden
	-include ${CMAKE_CURRENT_SOURCE_DIR}/raw_calls.h)
add_library(shim-tsan OBJECT EXCLUDE_FROM_ALL ${CMAKE_SOURCE_DIR}/src/preload/wrappers.c
	${CMAKE_SOURCE_DIR}/src/preload/symbols.c)
target_compile_options(shim-tsan PRIVATE -fvisibility=hidden)
# Or the linter would read each of those files twice.
set_target_properties(inject-tsan shim-tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# Each is both the library and, when it is preloaded, the shim.
foreach(name sound racy)
	add_library(${name} SHARED EXCLUDE_FROM_ALL start.c $<TARGET_OBJECTS:inject-tsan> $<TARGET_OBJECTS:shim-tsan>)
	target_link_options(${name} PRIVATE -fsanitize=thread
		LINKER:-z,now,-z,nodelete,--version-script=${CMAKE_SOURCE_DIR}/src/preload/versions.map)
endforeach()
target_sources(racy PRIVATE race.c)
target_link_options(racy PRIVATE LINKER:--wrap=ring_write)
add_dependencies(storms storm unloadable sound racy)
