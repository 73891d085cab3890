# The targets, as the unit test replays them with the build's own compiler.
file(GLOB target_sources CONFIGURE_DEPENDS *.c)
add_library(fuzz_targets STATIC EXCLUDE_FROM_ALL ${target_sources})
target_link_libraries(fuzz_targets PUBLIC core)
target_compile_options(fuzz_targets PRIVATE -Wno-unused-parameter)
# store.c and ring.c stand in for these, so that no input reaches a network, a file, a child or the clock.
set(wraps clickhouse_migrate clickhouse_link_post mapped_file_open cubin_job_start_lines clock_monotonic_ns syscall)
list(TRANSFORM wraps PREPEND -Wl,--wrap=)
target_link_options(fuzz_targets PUBLIC ${wraps})
target_link_libraries(fuzz_test PRIVATE fuzz_targets)
target_compile_definitions(fuzz_test PRIVATE FOUND_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/found")

# `fuzzer` is the same under libFuzzer, which needs clang. These sources are compiled again for it, with coverage and
# sanitizers; anything else that it calls comes from `core` as it is.
set(patterns base/*.c model/*.c formats/*.c analysis/*.c query/*.c unwind/*.c symbols/*.c runtimes/*.c runtimes/*/*.c
	collect/gpu_*.c collect/host_*.c collect/inference_*.c collect/python_*.c collect/stack_weave.c collect/identity.c
	collect/placement.c kube/*.c net/address.c capture/orders.c server/service_pyroscope*.c store/*block.c
	store/callees.c store/columns.c store/dictionary_chunk.c store/gatherer.c store/source.c store/s3_xml.c
	store/clickhouse_*.c)
list(TRANSFORM patterns PREPEND ${CMAKE_SOURCE_DIR}/src/)
file(GLOB watched_sources CONFIGURE_DEPENDS ${patterns} libfuzzer/*.c)
set(unreached assets otlp_sender otlp_headers capture_[a-z]* import remote confinement cubin_job cubin_lines index_job.*
	index_build index_writer gpu_meter inference_s[a-z]* install_check.* kubectl pod_watch clickhouse_flush
	clickhouse_intake clickhouse_upkeep clickhouse_schema)
list(JOIN unreached | unreached)
list(FILTER watched_sources EXCLUDE REGEX "/(${unreached})\\.c$")

# clang's check of pointers refuses NULL + 0, which is how an empty array ends.
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=pointer-overflow -fno-sanitize-recover=all)
if(POLICY CMP0116)
	cmake_policy(SET CMP0116 NEW)
endif()
foreach(source ${watched_sources} ${target_sources})
	file(RELATIVE_PATH name ${CMAKE_SOURCE_DIR} ${source})
	string(REPLACE / - name ${name})
	set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
	add_custom_command(OUTPUT ${object}
		COMMAND ${CMAKE_C_COMPILER_LAUNCHER} ${BPF_CLANG} -std=gnu17 -O1 -gline-tables-only -fno-omit-frame-pointer
			${sanitizers} -D_GNU_SOURCE -DKERNLIGHT_VERSION="fuzz" -I${CMAKE_SOURCE_DIR}/src
			${LIBRARIES_CFLAGS} -MD -MF ${object}.d -c ${source} -o ${object}
		DEPENDS ${source} DEPFILE ${object}.d VERBATIM)
	list(APPEND objects ${object})
endforeach()
add_custom_command(OUTPUT fuzzer
	COMMAND ${BPF_CLANG} ${sanitizers} ${objects} $<TARGET_FILE:core> -Wl,--as-needed ${LIBRARIES_LDFLAGS} ${IBERTY}
		${HTTP_PARSER} ${wraps} -o fuzzer
	DEPENDS ${objects} core VERBATIM)
add_custom_target(fuzzing DEPENDS fuzzer write_klight kernlight)
