/* Keeps a long-lived process from holding on to memory that it has freed. */
#pragma once

/* For many busy threads, which keep an arena each. */
void heap_limit_slack(void);
/* For threads that seldom allocate at once, and before any has started. Call heap_give_back() now and then. */
void heap_share_one_arena(void);
void heap_give_back(void);
