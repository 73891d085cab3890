# libkernlight-preload.so, the shim for LD_PRELOAD. It links with nothing, so it loads under any C library.
file(GLOB preload_sources CONFIGURE_DEPENDS src/preload/*.c)

set(preload_versions ${CMAKE_SOURCE_DIR}/src/preload/versions.map)
add_library(preload SHARED ${preload_sources})
# Cancellation unwinds through the wrappers.
target_compile_options(preload PRIVATE -Wmissing-prototypes -fvisibility=hidden -ffreestanding -fno-stack-protector
	-U_FORTIFY_SOURCE -fasynchronous-unwind-tables)
target_link_options(preload PRIVATE -nostdlib "LINKER:--version-script=${preload_versions}"
	LINKER:-z,defs,-z,relro,-z,now,-z,noexecstack,--build-id,--hash-style=both)
# The shim matches command lines with a copy of PCRE2 of its own, since the workload's image may have none.
find_library(STATIC_PCRE2 libpcre2-8.a REQUIRED)
target_link_libraries(preload PRIVATE ${STATIC_PCRE2})
target_link_options(preload PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(preload PROPERTIES OUTPUT_NAME kernlight-preload LINK_DEPENDS ${preload_versions})
install(TARGETS preload LIBRARY DESTINATION lib/kernlight)
