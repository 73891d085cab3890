/* The registry of modules: each file is read once, however many processes and containers map it. */
#pragma once

#include "symbols/module.h"

struct modules;

struct modules *modules_new(void);
void modules_free(struct modules *modules);
DEFINE_FREEP(modules)

/*
 * The module in the open file `fd`, which this takes. With -1, one that has only a name: a file that could not be
 * opened, or something in brackets. Never fails. Hand the reference back with module_unref().
 */
__attribute__((returns_nonnull)) struct module *modules_get(struct modules *modules, const char *path, int fd);
/* The kernel's vDSO, which is the same in every 64-bit process. Also a reference. */
__attribute__((returns_nonnull)) struct module *modules_get_vdso(struct modules *modules);
struct module *module_ref(struct module *module);
void module_unref(struct module *module);

struct module_watcher {
	void (*see)(void *context, struct module *module);
	void *context;
};

/* Shows the watcher each module with a build id and an open file that has named a frame since the last sweep. */
void modules_show_named(struct modules *modules, struct module_watcher watcher);
/* How many modules' symbol tables have been read only in part since the last call. Each counts once. */
size_t modules_count_cut(struct modules *modules);
/* Call every few seconds. Closes unreferenced modules' files, so that we hold up no unmount, and later frees them. */
void modules_sweep(struct modules *modules, int64_t now_ns);
/* Whether the module with this serial number is still there. */
bool modules_has(const struct modules *modules, uint32_t serial);
