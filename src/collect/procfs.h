/* What /proc says of processes, any of which may end while we ask. */
#pragma once

#include "collect/address_space.h"
#include "collect/identity.h"
#include "collect/placement.h"

typedef VEC(pid_t) pid_list;

#define PROCFS_NAME_BYTES 16

/* Whether we see the machine's processes, and not only a container's. */
bool procfs_is_in_host_namespace(void);
/* Every process that we can see. */
void procfs_list_processes(pid_list *pids);
/* 0 if it has none, or has ended. */
pid_t procfs_parent(pid_t pid);
/* "" if it has ended. */
void procfs_name(pid_t pid, char name[PROCFS_NAME_BYTES]);
/* The process that a thread belongs to; 0 if there is no such thread. */
pid_t procfs_thread_group(pid_t tid);
/* As "7f00-7f80 r-xp 00028000 fe:00 1234    /usr/lib/libc.so.6". Only code is added. */
void procfs_add_maps_line(char *line, struct address_space *space);
/* Its threads, by the ids that they have in their own PID namespace. */
void procfs_list_own_tids(pid_t pid, pid_list *own_tids);
/* Fills an empty space. Returns the thread that gave the answer, since a leader that has exited gives none; or 0. */
pid_t procfs_read_maps(pid_t pid, struct address_space *space);
/* False, with it as it was, if there is none to be seen: cgroup v1 shows a process that is exiting at the root. */
bool procfs_placement(pid_t pid, struct placement *placement);
/* From the environment that it was started with. False if there is none to read, as halfway through an exec. */
bool procfs_identity(pid_t pid, struct identity *identity);
