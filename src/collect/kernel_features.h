/* Which of the BPF features that came after Linux 5.4 this kernel lacks. Found by trying: distributions backport them.
 */
#pragma once

#include <stdbool.h>

/* Set to 1, it makes all of them count as missing. */
#define OLD_KERNEL_VARIABLE "KERNLIGHT_OLD_KERNEL"

struct kernel_features {
	bool lacks_mapped_arrays; /* 5.5 */
	bool lacks_batches;	  /* 5.6 */
	bool lacks_ring;	  /* 5.8. The programs that do without it use no helper newer than 5.4 */
};

bool kernel_features_are_forced_off(void);
/* Needs the privilege to use BPF, and raises the limit on locked memory as far as it may. */
struct kernel_features kernel_features_probe(void);
