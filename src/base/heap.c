#include "base/heap.h"

#include <malloc.h>

#define SLACK_BYTES (1 << 20)
#define OWN_MAPPING_BYTES (4 << 20)

/*
 * Left to itself glibc raises an arena's slack to twice the largest block ever freed, and malloc_trim() does not reach
 * the end of any arena but the first. Setting one of these two stops it from adjusting the other.
 */
void heap_limit_slack(void)
{
	mallopt(M_TRIM_THRESHOLD, SLACK_BYTES);
	mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES);
}

void heap_share_one_arena(void)
{
	mallopt(M_ARENA_MAX, 1);
}

void heap_give_back(void)
{
	malloc_trim(0);
}
