/* Has the kernel name one of its own addresses. It is attached to nothing: the collector runs it. Needs Linux 5.13. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "bpf/records.h"

char LICENSE[] SEC("license") = PROGRAM_LICENCE;

static const char format[] = "%ps";
char name[KERNEL_NAME_BYTES];

SEC("raw_tracepoint")
int name_address(struct bpf_raw_tracepoint_args *context)
{
	__u64 address = context->args[0];
	return bpf_snprintf(name, sizeof(name), format, &address, sizeof(address)) <= 0;
}
