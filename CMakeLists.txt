cmake_minimum_required(VERSION 3.18)
project(kernlight VERSION 0.1.0 LANGUAGES C CXX)

option(KERNLIGHT_WERROR "Treat warnings as errors" OFF)
option(KERNLIGHT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(KERNLIGHT_TESTS "Define the test and benchmark targets, which need cmocka" OFF)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_definitions(_GNU_SOURCE KERNLIGHT_VERSION="${PROJECT_VERSION}")
add_compile_options(-O2 -g -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wno-missing-field-initializers
	"-ffile-prefix-map=${CMAKE_SOURCE_DIR}/=")
if(KERNLIGHT_WERROR)
	add_compile_options(-Werror)
endif()
include_directories(src)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
	set(architecture arm64)
	set(first_glibc_version 2.17)
	# Atomics would otherwise be calls into libgcc, which the shim lacks.
	add_compile_options(-fsigned-char -mno-outline-atomics)
	add_link_options(LINKER:-z,max-page-size=65536,-z,common-page-size=65536)
else()
	set(architecture amd64)
	set(first_glibc_version 2.2.5)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
	libbpf>=1.0 libelf libdw libzstd zlib libxxhash sqlite3 libevent libevent_pthreads libevent_openssl openssl
	libnghttp2 libcurl jansson yajl libpcre2-8 yaml-0.1 expat)
find_library(IBERTY iberty REQUIRED)
find_library(HTTP_PARSER http_parser REQUIRED)

# Everything but main(), the BPF programs and the injected libraries, so that unit tests link what ships.
file(GLOB core_sources CONFIGURE_DEPENDS src/*/*.c src/runtimes/*/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/(bpf/[^/]*|inject/[^/]*|preload/[^/]*|cli/main\\.c)$")
add_library(core STATIC ${core_sources})
target_link_libraries(core PUBLIC PkgConfig::LIBRARIES ${IBERTY} ${HTTP_PARSER} Threads::Threads m)
target_compile_options(core PUBLIC -Wmissing-prototypes -fstack-protector-strong)
if(KERNLIGHT_SANITIZE)
	target_compile_options(core PUBLIC -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
	target_link_options(core PUBLIC -fsanitize=address,undefined)
else()
	target_compile_options(core PUBLIC -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()

add_executable(kernlight src/cli/main.c)
target_link_libraries(kernlight PRIVATE core)
target_link_options(kernlight PRIVATE -pie -Wl,-z,relro,-z,now,--as-needed)
install(TARGETS kernlight RUNTIME DESTINATION bin)

# The parts with a toolchain of their own.
file(GLOB parts CONFIGURE_DEPENDS cmake/*.cmake)
foreach(part ${parts})
	include(${part})
endforeach()

if(KERNLIGHT_TESTS)
	add_subdirectory(tests)
elseif(CMAKE_CROSSCOMPILING)
	# For tests/kernels, which runs them under emulation.
	add_custom_target(tests)
	add_subdirectory(tests/workloads)
	add_subdirectory(tests/standin)
endif()
