#include "symbols/elf_windows.h"

#define WINDOW_BYTES 4096

static bool fill_window(const struct elf_file *elf, struct elf_window *window, uint64_t address, size_t size)
{
	window->contents.size = 0;
	const struct elf_segment *segment = elf_segment_at(elf, address);
	if (!segment || size > segment->size - (address - segment->address))
		return false;
	window->address = address - MIN(address - segment->address, WINDOW_BYTES / 4);
	size_t wanted = MIN(size + WINDOW_BYTES, segment->size - (window->address - segment->address));
	if (!elf_read_at(elf, window->address, buffer_reserve(&window->contents, wanted), wanted))
		return false;
	window->contents.size = wanted;
	return true;
}

const void *elf_windows_view(struct elf_windows *windows, uint64_t address, size_t size)
{
	struct elf_window *oldest = windows->windows;
	for (struct elf_window *window = oldest; window < windows->windows + COUNT_OF(windows->windows); window++) {
		const void *bytes =
			bytes_within(window->contents.bytes, window->contents.size, address - window->address, size);
		if (bytes) {
			window->last_use = ++windows->uses;
			return bytes;
		}
		if (window->last_use < oldest->last_use)
			oldest = window;
	}
	oldest->last_use = ++windows->uses;
	return fill_window(windows->elf, oldest, address, size) ? oldest->contents.bytes + (address - oldest->address)
								: NULL;
}

void elf_windows_release(struct elf_windows *windows)
{
	for (size_t i = 0; i < COUNT_OF(windows->windows); i++)
		buffer_release(&windows->windows[i].contents);
}
