/*
 * The fuzz targets. Each gives untrusted bytes to some parsers and then uses what they accept, and ends the process if
 * anything is wrong. docs/contributing.md says how to run them.
 */
#pragma once

#include <jansson.h>

#include "base/input.h"
#include "store/source.h"
#include "unwind/cursor.h"

/* NAME has fuzz_NAME(), a function in some seeds_*.py, and perhaps found/NAME/ with the inputs that once failed. */
// clang-format off
#define FUZZ_TARGETS(X) \
	X(folded) \
	X(perf_script) \
	X(pprof) \
	X(otlp) \
	X(pytorch) \
	X(nsight) \
	X(batch) \
	X(unwind) \
	X(elf) \
	X(go) \
	X(runtimes) \
	X(ring) \
	X(store) \
	X(request_text) \
	X(workload_text) \
	X(admission)
// clang-format on

typedef void fuzz_target(struct bytes input);
#define FUZZ_DECLARE(name) fuzz_target fuzz_##name;
FUZZ_TARGETS(FUZZ_DECLARE)

/* Ends the process if there is none of that name. */
fuzz_target *fuzz_find(const char *name);

/* While searching, an input gets one of several costly uses, chosen by its size. A replay gives it all of them. */
extern bool fuzz_is_thorough;
bool fuzz_wants(struct bytes input, size_t use, size_t uses);

__attribute__((noreturn, format(printf, 1, 2))) void fuzz_fail(const char *format, ...);
#define REQUIRE(truth) ((truth) ? (void)0 : fuzz_fail("%s:%d: not true: %s", __FILE__, __LINE__, #truth))
/* For a call that must not fail. */
#define REQUIRE_OK(call) fuzz_require_ok(call, #call)
void fuzz_require_ok(struct error *error, const char *call);
/* For a call that may refuse its input. Frees the error. */
bool fuzz_accepts(struct error *error);

/* For a target of several parsers: the first byte chooses which gets the rest. Add at the end only. */
void fuzz_choose(struct bytes input, fuzz_target *const *targets, size_t count);
/* A 16-bit size and that many bytes, or as many as are left. */
struct bytes fuzz_piece(struct cursor *in);
/* Up to the first NUL, in memory of just that size, which the caller frees. */
char *fuzz_text(struct bytes input);
/* A file in memory, which the caller closes. */
int fuzz_file(struct bytes input, uint64_t offset);

/* Takes the reply, which must be fit to send. */
void fuzz_require_json(json_t *reply);
/* Reads a file of any format, and asks it what the command line and the server can. */
void fuzz_use_file(struct bytes file);
/* A server must accept it as it is encoded, unless it is too large to encode. */
void fuzz_require_storable(const struct batch *batch);
/* Asks one of those questions, by `choice`. */
void fuzz_ask(struct source *source, size_t choice);
