#include "symbols/modules.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/random.h"

#define KEEP_IDLE_NS (120 * SECOND_NS)
#define MAX_IDLE_MODULES 512
/* libtorch takes about 6 MB of this. */
#define NAMES_MAX_BYTES (64u << 20)

struct modules {
	struct map by_serial; /* owns them */
	/* From the hash of a file's inode, of its build id or of a bare name, to a serial number. */
	struct map serials;
	uint32_t last_serial;
	uint64_t seed;
	struct module *vdso;
};

struct modules *modules_new(void)
{
	struct modules *modules = NEW(struct modules);
	random_fill(&modules->seed, sizeof(modules->seed));
	return modules;
}

void modules_free(struct modules *modules)
{
	if (!modules)
		return;
	map_each(entry, &modules->by_serial)
		module_free(entry->value.pointer);
	map_release(&modules->by_serial);
	map_release(&modules->serials);
	free(modules);
}

struct module *module_ref(struct module *module)
{
	module->references++;
	module->idle_since_ns = 0;
	return module;
}

void module_unref(struct module *module)
{
	if (module)
		module->references--;
}

static struct module *find(const struct modules *modules, uint64_t key)
{
	union map_value *serial = map_find(&modules->serials, key);
	return serial ? map_pointer(&modules->by_serial, serial->number) : NULL;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
	return XXH3_64bits_withSeed(text, strlen(text), seed);
}

/* The newest descriptor is kept: an older one may be all that keeps a dead container's filesystem mounted. */
static struct module *with_file(struct module *module, int fd)
{
	closep(&module->elf.fd);
	module->elf.fd = fd;
	return module;
}

/*
 * Each container has its own inode for the same library. The size tells a stripped copy from a whole one, and the
 * owner keeps a user's forgery from standing in for another's file.
 */
static struct module *add(struct modules *modules, const char *path, int fd, const struct stat *status)
{
	struct module *module = module_new(++modules->last_serial, path, fd);
	if (module->has_elf && *module->elf.build_id) {
		uint64_t key = hash_text(module->elf.build_id,
					 modules->seed + ((uint64_t)status->st_uid << 32) + status->st_size);
		key = hash_text(strrchr(path, '/') ?: path, key);
		struct module *twin = find(modules, key);
		if (twin) {
			with_file(twin, take_fd(&module->elf.fd));
			module_free(module);
			return twin;
		}
		map_put(&modules->serials, key)->number = module->serial;
	}
	map_put(&modules->by_serial, module->serial)->pointer = module;
	return module;
}

struct module *modules_get(struct modules *modules, const char *path, int fd)
{
	struct stat status = { 0 };
	if (fd >= 0 && fstat(fd, &status))
		closep(&fd);
	/* The change time tells a rebuilt program from the one whose inode it took. */
	uint64_t identity[] = { status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
				status.st_ctim.tv_nsec };
	uint64_t key = fd < 0 ? hash_text(path, ~modules->seed)
			      : XXH3_64bits_withSeed(identity, sizeof(identity), modules->seed);
	struct module *module = find(modules, key);
	module = module ? with_file(module, fd) : add(modules, path, fd, &status);
	map_put(&modules->serials, key)->number = module->serial;
	return module_ref(module);
}

static int copy_vdso(void)
{
	const Elf64_Ehdr *image = (const void *)getauxval(AT_SYSINFO_EHDR);
	CLEANUP(closep) int fd = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
	if (fd < 0)
		return -1;
	size_t size = image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr);
	CLEANUP(error_freep) struct error *error = file_write_all(fd, image, size, "the vDSO");
	return error ? -1 : take_fd(&fd);
}

struct module *modules_get_vdso(struct modules *modules)
{
	if (!modules->vdso)
		modules->vdso = modules_get(modules, "[vdso]", copy_vdso());
	return module_ref(modules->vdso);
}

bool modules_has(const struct modules *modules, uint32_t serial)
{
	return map_find(&modules->by_serial, serial);
}

void modules_show_named(struct modules *modules, struct module_watcher watcher)
{
	map_each(entry, &modules->by_serial) {
		struct module *module = entry->value.pointer;
		if (module->was_named && module->has_elf && module->elf.fd >= 0 && *module->elf.build_id)
			watcher.see(watcher.context, module);
	}
}

size_t modules_count_cut(struct modules *modules)
{
	size_t count = 0;
	map_each(entry, &modules->by_serial) {
		struct module *module = entry->value.pointer;
		if (module->symbols.source.count > SYMBOL_TABLE_MAX && !module->was_cut_counted) {
			module->was_cut_counted = true;
			count++;
		}
	}
	return count;
}

static void remove_dead_keys(struct modules *modules)
{
	struct map live = { 0 };
	map_each(entry, &modules->serials)
		if (modules_has(modules, entry->value.number))
			*map_put(&live, entry->key) = entry->value;
	map_release(&modules->serials);
	modules->serials = live;
}

static int latest_named_first(const void *left, const void *right)
{
	return COMPARE((*(struct module *const *)right)->named_ns, (*(struct module *const *)left)->named_ns);
}

static void bound_names(struct modules *modules, int64_t now_ns)
{
	CLEANUP(vec_release) VEC(struct module *) all = { 0 };
	size_t total_bytes = 0;
	map_each(entry, &modules->by_serial) {
		struct module *module = entry->value.pointer;
		module->named_ns = module->was_named ? now_ns : module->named_ns;
		module->was_named = false;
		total_bytes += module_name_bytes(module);
		vec_push(&all, module);
	}
	if (total_bytes <= NAMES_MAX_BYTES)
		return;
	vec_sort(&all, latest_named_first);
	size_t kept_bytes = 0;
	vec_each(module, &all) {
		if (kept_bytes + module_name_bytes(*module) > NAMES_MAX_BYTES)
			module_forget_names(*module);
		kept_bytes += module_name_bytes(*module);
	}
}

void modules_sweep(struct modules *modules, int64_t now_ns)
{
	bound_names(modules, now_ns);
	CLEANUP(vec_release) VEC(struct module *) expired = { 0 };
	size_t idle = 0;
	map_each(entry, &modules->by_serial) {
		struct module *module = entry->value.pointer;
		if (module->references)
			continue;
		closep(&module->elf.fd);
		module->idle_since_ns = module->idle_since_ns ?: now_ns;
		if (now_ns - module->idle_since_ns > KEEP_IDLE_NS || ++idle > MAX_IDLE_MODULES)
			vec_push(&expired, module);
	}
	vec_each(module, &expired) {
		map_remove(&modules->by_serial, (*module)->serial);
		module_free(*module);
	}
	/* Containers that come and go leave a key each for a library that stays. Those are only a short cut. */
	if (modules->serials.count > 16 * modules->by_serial.count + 4096)
		map_release(&modules->serials);
	else if (expired.count)
		remove_dead_keys(modules);
}
