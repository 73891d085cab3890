#include "capture/recorder.h"

#include <string.h>

static int64_t size_of(const struct piece *piece)
{
	return (int64_t)(sizeof(*piece) + piece->bytes.size + piece->pids.capacity * sizeof(pid_t));
}

static void drop_oldest(struct recorder *recorder, struct tape *tape)
{
	struct piece *oldest = tape->pieces.items[0];
	memmove(tape->pieces.items, tape->pieces.items + 1, --tape->pieces.count * sizeof(struct piece *));
	tape->size_bytes -= size_of(oldest);
	recorder->size_bytes -= size_of(oldest);
	piece_unref(oldest);
}

static void make_room(struct recorder *recorder, struct tape *tape)
{
	tape->crowded_ns = tape->pieces.items[0]->period.stop_ns;
	recorder->crowded_pieces++;
	drop_oldest(recorder, tape);
}

static void tape_free(struct recorder *recorder, struct tape *tape)
{
	while (tape->pieces.count)
		drop_oldest(recorder, tape);
	vec_release(&tape->pieces);
	free(tape);
}

void recorder_release(struct recorder *recorder)
{
	map_each(entry, &recorder->tapes)
		tape_free(recorder, entry->value.pointer);
	map_release(&recorder->tapes);
}

static void drop_old(struct recorder *recorder, int64_t before_ns)
{
	CLEANUP(vec_release) pid_list emptied = { 0 };
	map_each(entry, &recorder->tapes) {
		struct tape *tape = entry->value.pointer;
		while (tape->pieces.count && tape->pieces.items[0]->period.stop_ns < before_ns)
			drop_oldest(recorder, tape);
		if (!tape->pieces.count && tape->crowded_ns < before_ns)
			vec_push(&emptied, entry->key);
	}
	vec_each(pid, &emptied) {
		tape_free(recorder, map_pointer(&recorder->tapes, *pid));
		map_remove(&recorder->tapes, *pid);
	}
}

/* The largest gives way, so that one process cannot crowd out the rest. */
static void keep_within_node(struct recorder *recorder)
{
	while (recorder->size_bytes > recorder->options.node_bytes) {
		struct tape *largest = NULL;
		map_each(entry, &recorder->tapes) {
			struct tape *tape = entry->value.pointer;
			largest = !largest || tape->size_bytes > largest->size_bytes ? tape : largest;
		}
		if (!largest)
			return;
		make_room(recorder, largest);
	}
}

void recorder_add(struct recorder *recorder, const piece_list *pieces, int64_t now_ns)
{
	if (!recorder->options.duration_ns)
		return;
	/* A window is rounded down to a whole second, and its order takes a moment to come. */
	drop_old(recorder, now_ns - recorder->options.duration_ns - 2 * SLICE_NS);
	vec_each(piece, pieces) {
		union map_value *slot = map_put(&recorder->tapes, (*piece)->pid);
		struct tape *tape = slot->pointer = slot->pointer ?: NEW(struct tape);
		vec_push(&tape->pieces, piece_ref(*piece));
		tape->size_bytes += size_of(*piece);
		recorder->size_bytes += size_of(*piece);
		while (tape->size_bytes > recorder->options.process_bytes)
			make_room(recorder, tape);
	}
	keep_within_node(recorder);
}

void recorder_step(struct recorder *recorder, int64_t step_ns)
{
	map_each(entry, &recorder->tapes) {
		struct tape *tape = entry->value.pointer;
		tape->crowded_ns += tape->crowded_ns ? step_ns : 0;
		vec_each(piece, &tape->pieces) {
			(*piece)->period = window_moved((*piece)->period, step_ns);
			(*piece)->first_ns += step_ns;
			(*piece)->stepped_ns += step_ns;
		}
	}
}

const struct tape *recorder_tape(const struct recorder *recorder, pid_t pid)
{
	return map_pointer(&recorder->tapes, pid);
}
