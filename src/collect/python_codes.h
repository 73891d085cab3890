/* The Python code objects that BPF has defined, by key, within a bound. It owns them. A zeroed one is empty. */
#pragma once

#include "base/clock.h"
#include "base/map.h"
#include "bpf/records.h"
#include "collect/python_code.h"

#define PYTHON_CODES_MAX_BYTES (8u << 20)
/* A code that no stack has had for between one and two of these is dropped. */
#define PYTHON_CODES_AGE_NS (120 * SECOND_NS)

struct python_codes {
	struct map recent, older; /* a code moves to `recent` when it is used */
	struct map dropped;	  /* samples that BPF took before it heard so may still be in the ring */
	size_t recent_bytes;
	int64_t aged_ns;
};

void python_codes_release(struct python_codes *codes);
/* `size` is the record's. */
void python_codes_define(struct python_codes *codes, const struct python_code_record *record, size_t size);
/* NULL if unknown. Valid until python_codes_trim(). */
const struct python_code *python_codes_find(struct python_codes *codes, uint64_t key);
/* Call after each reading of the ring. `dropped` gets the key of each code that the next call frees, unless used. */
void python_codes_trim(struct python_codes *codes, int64_t now_ns, void (*dropped)(void *context, uint64_t key),
		       void *context);
