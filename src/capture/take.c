#include "capture/take.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "capture/part.h"
#include "formats/json.h"

/* Detail is turned on this early, since tracing that was paused takes a moment to resume. */
#define LEAD_NS SECOND_NS
/* What is missing of a dead process is found out some seconds after its end. */
#define AFTERMATH_NS (10 * SECOND_NS)
#define REPORT_MAX_PROCESSES 64

struct take {
	struct take_context context;
	char *id;
	struct selector *selector;	/* NULL for those with the library */
	bool is_from_recorder, is_open; /* to more processes */
	bool samples_pcs;
	window_list windows;
	int64_t end_ns;
	int64_t stepped_ns;	   /* how far the clock has been set since it was compared with the server's */
	struct delivery *delivery; /* NULL once it is finished */
	VEC(struct part) parts;
	struct map members; /* that have a part, by address */
	uint64_t seen_changes;
	char *trouble; /* of no one process */
	bool has_reported, has_new_trouble;
};

static void set_trouble(struct take *take, const char *trouble)
{
	if (take->trouble)
		return;
	log_warning("in the capture %s, %s", take->id, trouble);
	take->trouble = text_copy(trouble);
	take->has_new_trouble = true;
}

static struct recipient recipient_of(const struct part *part, bool takes_losses)
{
	struct recipient recipient = { .pid = part->member->pid, .takes_losses = takes_losses };
	memcpy(recipient.process_id, part->member->id, sizeof(recipient.process_id));
	return recipient;
}

/* The losses that are no one process's go to the first, so that they count once. */
static void list_recipients(const struct take *take, const struct piece *piece, recipient_list *recipients)
{
	bool is_first = true;
	vec_each(part, &take->parts) {
		if (part->state != PART_RECORDING ||
		    (piece->pid && !member_owns_period(part->member, piece->period.start_ns, piece->period.stop_ns)))
			continue;
		bool takes_losses = piece->pid ? piece->pid == part->member->pid : is_first;
		if (piece_has(piece, part->member->pid) || (takes_losses && piece->has_losses))
			vec_push(recipients, recipient_of(part, takes_losses));
		is_first = false;
	}
}

static void send_piece(struct take *take, struct piece *piece)
{
	CLEANUP(vec_release) recipient_list recipients = { 0 };
	list_recipients(take, piece, &recipients);
	vec_each(window, &take->windows) {
		if (!recipients.count || !window_overlaps(*window, piece->first_ns, piece->period.stop_ns))
			continue;
		bool has_room = delivery_add_piece(take->delivery, piece, *window, take->stepped_ns, &recipients);
		vec_each(part, &take->parts)
			if (piece_has(piece, part->member->pid))
				part_count_piece(part, has_room);
	}
}

static void send_tape(struct take *take, pid_t pid)
{
	const struct tape *tape = recorder_tape(take->context.recorder, pid);
	if (!tape)
		return;
	vec_each(piece, &tape->pieces)
		send_piece(take, *piece);
}

static void send_tapes(struct take *take)
{
	send_tape(take, 0);
	vec_each(part, &take->parts)
		if (part->state == PART_RECORDING)
			send_tape(take, part->member->pid);
}

static void add_part(struct take *take, struct member *member)
{
	struct part part = part_begin(member);
	const struct take *owner = member->owner;
	if (take->is_from_recorder)
		part_check_recorder(&part, take->context.recorder,
				    take->id && take->windows.count ? take->windows.items[0].start_ns : 0);
	else if (owner && clock_wall_ns() < owner->end_ns)
		part_fail(&part, text_format("it is already in the capture %s", owner->id));
	else
		member->owner = take;
	map_put(&take->members, (uintptr_t)member);
	vec_push(&take->parts, part);
}

static bool is_candidate(const struct take *take, const struct member *member)
{
	bool was_there =
		take->is_from_recorder && take->windows.count && member->ended_ns > take->windows.items[0].start_ns;
	return (!member->ended_ns || was_there) && !map_find(&take->members, (uintptr_t)member);
}

/* Those with a GPU first, in case there is no room for all. One place is kept for the take's own trouble. */
static void let_in(struct take *take)
{
	take->seen_changes = take->context.roster->changes;
	for (int with_gpu = 1; with_gpu >= 0; with_gpu--) {
		vec_each(member, &take->context.roster->members) {
			if ((*member)->has_gpu != with_gpu || !is_candidate(take, *member) ||
			    !member_matches(*member, take->selector))
				continue;
			if (take->parts.count < PARTICIPANT_MAX_PROCESSES - 1)
				add_part(take, *member);
			else
				set_trouble(
					take,
					"more processes match than the 1,023 that one node can add; narrow --where");
		}
	}
	CLEANUP(error_freep) struct error *error = take->selector ? selector_check(take->selector) : NULL;
	if (error)
		set_trouble(take, error->message);
}

static json_t *list_others(const struct roster *roster)
{
	json_t *others = json_array();
	for (int with_library = 1; with_library >= 0; with_library--)
		vec_each(member, &roster->members)
			if ((*member)->has_library == with_library && !(*member)->is_ignored && !(*member)->ended_ns &&
			    json_array_size(others) < PARTICIPANT_MAX_OTHERS)
				json_array_append_new(others, json_deep_copy((*member)->labels));
	return others;
}

static void send_report(struct take *take, json_t *processes, bool is_done)
{
	json_t *report = json_pack("{s:o,s:s,s:b,s:o}", "node", json_text(take->context.node), "kind",
				   take->context.kind, "done", is_done, "processes", processes);
	if (!take->parts.count)
		json_object_set_new(report, "others", list_others(take->context.roster));
	delivery_add_report(take->delivery, report);
	take->has_reported = true;
}

static void report(struct take *take, bool is_done)
{
	json_t *processes = json_array();
	if (take->has_new_trouble)
		json_array_append_new(processes, json_pack("{s:s,s:{s:o},s:s,s:o}", "id", "node", "labels", "node",
							   json_text(take->context.node), "state", "failed", "reason",
							   json_text(take->trouble)));
	take->has_new_trouble = false;
	vec_each(part, &take->parts) {
		if (!part->has_news)
			continue;
		if (json_array_size(processes) == REPORT_MAX_PROCESSES) {
			send_report(take, processes, false);
			processes = json_array();
		}
		json_array_append_new(processes, part_report(part));
	}
	/* One with no processes needs no sequel, and the server may have closed the capture by then. */
	if (json_array_size(processes) || !take->has_reported || (is_done && (take->parts.count || take->trouble)))
		send_report(take, processes, is_done);
	else
		json_decref(processes);
}

static void finish(struct take *take)
{
	vec_each(part, &take->parts) {
		if (part->member->owner == take)
			part->member->owner = NULL;
		part_release(part);
	}
	vec_release(&take->parts);
	map_release(&take->members);
	if (take->delivery)
		delivery_close(TAKE(take->delivery));
}

void take_follow(struct take *take, const struct capture_order *order)
{
	take->end_ns = order->end_ns + take->stepped_ns;
	take->windows.count = 0;
	vec_each(window, &order->windows) {
		/* The past has been summed by whole seconds. */
		int64_t start_ns = take->is_from_recorder ? time_cell_at(&(time_cuts){ 0 }, window->start_ns).from_ns
							  : window->start_ns;
		vec_push(&take->windows, window_moved((struct window){ start_ns, window->stop_ns }, take->stepped_ns));
	}
}

void take_step(struct take *take, int64_t step_ns)
{
	take->stepped_ns += step_ns;
	take->end_ns += step_ns;
	vec_each(window, &take->windows)
		*window = window_moved(*window, step_ns);
}

struct take *take_new(const struct take_context *context, const struct capture_order *order)
{
	struct take *take = NEW(struct take);
	*take = (struct take){ *context, text_copy(order->id), .is_from_recorder = order->is_from_recorder,
			       .samples_pcs = order->samples_pcs,
			       .delivery = outbox_open(context->outbox, order->id, order->clock) };
	take_follow(take, order);
	CLEANUP(error_freep) struct error *error = *order->where ? selector_parse(order->where, &take->selector) : NULL;
	if (error)
		set_trouble(
			take,
			(error = error_remedy(error, "this node's kernlight may be older than the server's"))->message);
	take->is_open = !error;
	return take;
}

/* Ranks that die together share a capture. */
static json_t *offer_of(const struct take_context *context, const struct member *member)
{
	CLEANUP(freep) char *how = member_describe_end(member);
	const char *job = member_label(member, "job");
	CLEANUP(freep)
	char *key = *job ? text_format("job %s", job) : text_format("process %s on %.150s", member->id, context->node);
	CLEANUP(freep)
	char *title = text_format("%s (pid %d) on %.100s %s", member_label(member, "process"), member->pid,
				  context->node, how);
	return json_pack("{s:o,s:o}", "key", json_text(key), "title", json_text(title));
}

struct take *take_new_offer(const struct take_context *context, struct member *member)
{
	struct take *take = NEW(struct take);
	*take = (struct take){ *context, .is_from_recorder = true,
			       .delivery = outbox_offer(context->outbox, offer_of(context, member)) };
	struct window window = { member->ended_ns - context->recorder->options.duration_ns,
				 member->ended_ns + AFTERMATH_NS };
	take_follow(take, &(struct capture_order){ .windows = { &window, 1 }, .end_ns = member->ended_ns });
	add_part(take, member);
	report(take, false);
	send_tapes(take);
	return take;
}

void take_free(struct take *take)
{
	finish(take);
	selector_free(take->selector);
	vec_release(&take->windows);
	free(take->trouble);
	free(take->id);
	free(take);
}

const char *take_id(const struct take *take)
{
	return take->id;
}

bool take_is_finished(const struct take *take)
{
	return !take->delivery;
}

bool take_needs_all(const struct take *take)
{
	return take->delivery && take->is_open && (take->selector || !take->has_reported);
}

static void steer(const struct take *take, struct steering *steering, int64_t now_ns)
{
	bool is_in_window = false, has_begun = false;
	vec_each(window, &take->windows) {
		is_in_window |= window_overlaps(*window, now_ns, now_ns + LEAD_NS);
		has_begun |= window_overlaps(*window, now_ns, now_ns + 1);
		vec_push(&steering->cuts, window->start_ns);
		vec_push(&steering->cuts, window->stop_ns);
	}
	vec_each(part, &take->parts) {
		if (part->state != PART_RECORDING)
			continue;
		steering->is_frequent = true;
		if (take->is_from_recorder)
			continue;
		bool is_detailed = is_in_window && !part->member->ended_ns;
		map_put(&steering->processes, part->member->pid)->number |=
			STEER_SPANS | (is_detailed ? STEER_DETAIL : 0) | (is_detailed && !has_begun ? STEER_EARLY : 0) |
			(take->samples_pcs && has_begun ? STEER_PCS : 0);
	}
}

static bool is_recording(const struct take *take)
{
	vec_each(part, &take->parts)
		if (part->state == PART_RECORDING)
			return true;
	return false;
}

static void conclude(struct take *take)
{
	bool is_done = !take->is_open && !is_recording(take);
	report(take, is_done);
	if (is_done)
		finish(take);
}

void take_tend(struct take *take, struct steering *steering)
{
	if (take->delivery && delivery_is_refused(take->delivery, NULL))
		finish(take);
	if (!take->delivery)
		return;
	int64_t now_ns = clock_wall_ns();
	bool is_first = !take->has_reported, is_running = !take->is_from_recorder && now_ns < take->end_ns;
	if (take->is_open && (is_first || (is_running && take->seen_changes != take->context.roster->changes)))
		let_in(take);
	take->is_open &= is_running;
	if (is_first && take->parts.count)
		log_info("%zu of this node's processes %s the capture %s", take->parts.count,
			 take->parts.count == 1 ? "matches" : "match", take->id);
	steer(take, steering, now_ns);
	conclude(take);
	if (is_first && take->delivery && (take->is_from_recorder || !is_running))
		send_tapes(take);
}

void take_see(struct take *take, const struct slice *slice, const piece_list *pieces)
{
	if (!take->delivery || !take->has_reported)
		return;
	vec_each(piece, pieces)
		send_piece(take, *piece);
	struct part_schedule schedule = { take->end_ns, .has_window = take->windows.count };
	vec_each(window, &take->windows)
		schedule.stop_ns = MAX(schedule.stop_ns, window->stop_ns);
	vec_each(part, &take->parts) {
		if (part->state == PART_RECORDING && delivery_is_refused(take->delivery, part->member->id))
			part_fail(part, text_copy("the server refused it"));
		if (part->state == PART_RECORDING)
			part_end_if_whole(part, slice, &schedule);
	}
	take->is_open &= !slice->is_last;
	conclude(take);
}
