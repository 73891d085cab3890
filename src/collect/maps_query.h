/* Asks Linux 6.11 and later for a process's code alone, which spares the kernel the text of all its other mappings. */
#pragma once

#include "collect/address_space.h"

/* `fd` is of /proc/PID/maps. False if the kernel cannot answer, or stops halfway: its text then has the rest. */
bool maps_query_code(int fd, struct address_space *space);
