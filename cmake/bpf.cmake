# Compiles the BPF programs, which src/collect embeds.
find_program(BPF_CLANG clang REQUIRED)
file(GLOB bpf_headers CONFIGURE_DEPENDS src/bpf/*.h src/unwind/*.h src/runtimes/table.h src/runtimes/step*.h
	src/runtimes/*/step*.h)
set(bpf_object ${CMAKE_BINARY_DIR}/sampler.bpf.o)
set(old_bpf_object ${CMAKE_BINARY_DIR}/sampler-old.bpf.o)
set(name_bpf_object ${CMAKE_BINARY_DIR}/kernel_name.bpf.o)

# Version 2 of the instruction set has no 32-bit jumps, whose bounds older verifiers lose track of.
function(compile_bpf name object)
	add_custom_command(OUTPUT ${object}
		COMMAND ${BPF_CLANG} -target bpf -mcpu=v2 -O2 -g -std=gnu17 -ffreestanding -Wall -Wextra ${ARGN}
			$<$<BOOL:${KERNLIGHT_WERROR}>:-Werror> -ffile-prefix-map=${CMAKE_SOURCE_DIR}/=
			-D__TARGET_ARCH_${architecture} -I${CMAKE_SOURCE_DIR}/src --sysroot=${CMAKE_SYSROOT}/
			-idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
			-c ${CMAKE_SOURCE_DIR}/src/bpf/${name}.bpf.c -o ${object}
		DEPENDS src/bpf/${name}.bpf.c ${bpf_headers}
		COMMAND_EXPAND_LISTS)
endfunction()
compile_bpf(sampler ${bpf_object})
# A second build, because Linux 5.4 cannot drop a branch on a constant that is set at load time.
compile_bpf(sampler ${old_bpf_object} -DFOR_OLD_KERNELS)
compile_bpf(kernel_name ${name_bpf_object})

add_custom_target(bpf DEPENDS ${bpf_object} ${old_bpf_object} ${name_bpf_object})
add_dependencies(core bpf)
set_source_files_properties(src/collect/sampler.c PROPERTIES OBJECT_DEPENDS "${bpf_object};${old_bpf_object}"
	COMPILE_DEFINITIONS "BPF_OBJECT_PATH=\"${bpf_object}\";OLD_BPF_OBJECT_PATH=\"${old_bpf_object}\"")
set_source_files_properties(src/collect/kernel_names.c PROPERTIES OBJECT_DEPENDS ${name_bpf_object}
	COMPILE_DEFINITIONS "NAME_BPF_OBJECT_PATH=\"${name_bpf_object}\"")
