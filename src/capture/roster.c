#include "capture/roster.h"

#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/text.h"
#include "formats/json.h"

#define REFRESH_NS (100 * MILLISECOND_NS)
/* A process is read at every refresh for this long after its start, since it may be about to call exec, and then this
 * often. */
#define REREAD_NS SECOND_NS

static void member_free(struct member *member)
{
	json_decref(member->labels);
	closep(&member->pidfd);
	free(member);
}

void roster_release(struct roster *roster)
{
	vec_each(member, &roster->members)
		member_free(*member);
	vec_release(&roster->members);
	map_release(&roster->by_pid);
}

struct member *roster_find(const struct roster *roster, pid_t pid)
{
	return map_pointer(&roster->by_pid, pid);
}

static void relabel(struct roster *roster, struct member *member, const char *name)
{
	CLEANUP(batch_freep) struct batch *scratch = batch_new();
	json_t *labels = label_set_json(&scratch->dictionary,
					collector_label_process(roster->collector, scratch, member->pid, name));
	roster->changes += !json_equal(labels, member->labels);
	json_decref(member->labels);
	member->labels = labels;
}

static struct member *add_member(struct roster *roster, pid_t pid, const struct liveness *liveness, int64_t now_ns)
{
	struct member *member = NEW(struct member);
	*member = (struct member){ .pid = pid,
				   .status = STATUS_UNKNOWN,
				   .start_ticks = liveness->start_ticks,
				   .started_ns = now_ns - liveness->age_ns,
				   .read_ns = now_ns,
				   .pidfd = -1,
				   .is_ignored = liveness->is_kernel_thread };
	snprintf(member->id, sizeof(member->id), "%d-%" PRIu64, pid, liveness->start_ticks);
	if (!member->is_ignored)
		relabel(roster, member, liveness->name);
	struct member *earlier = roster_find(roster, pid);
	if (earlier)
		earlier->replaced_ns = member->started_ns;
	member->has_predecessor = earlier;
	vec_push(&roster->members, member);
	return map_put(&roster->by_pid, pid)->pointer = member;
}

static void note_end(struct member *member, int64_t time_ns, int status)
{
	member->ended_ns = time_ns + clock_wall_ns() - clock_monotonic_ns();
	member->status = status == STATUS_UNKNOWN ? liveness_reaped_status(member->pidfd) : status;
	closep(&member->pidfd);
}

/* BPF's word of an end may be a round behind, so one with no status is believed only the second time. */
static void reread(struct roster *roster, struct member *member, int64_t now_ns)
{
	struct liveness liveness;
	bool is_there = liveness_read(member->pid, &liveness) && liveness.start_ticks == member->start_ticks;
	member->read_ns = now_ns;
	if (is_there && liveness.is_alive)
		relabel(roster, member, liveness.name);
	else if (is_there || member->seems_gone)
		note_end(member, now_ns, is_there ? liveness.status : STATUS_UNKNOWN);
	else
		member->seems_gone = true;
}

/* NULL if it has ended before it was met. */
static struct member *member_for(struct roster *roster, pid_t pid, int64_t now_ns)
{
	struct member *member = roster_find(roster, pid);
	if (member && (!member->ended_ns || now_ns - member->read_ns < REREAD_NS))
		return member;
	struct liveness liveness;
	if (liveness_read(pid, &liveness) && liveness.is_alive &&
	    (!member || member->start_ticks != liveness.start_ticks))
		return add_member(roster, pid, &liveness, now_ns);
	if (member)
		member->read_ns = now_ns;
	return member;
}

static void take_in(struct roster *roster, const struct known_process *known, int64_t now_ns)
{
	struct member *member = member_for(roster, known->pid, now_ns);
	if (!member)
		return;
	member->round = roster->round;
	if (member->ended_ns)
		return;
	/* A ring brings the variables as they are now, which may change the job and rank. */
	if ((known->has_library && !member->has_library) || (known->has_open_gpu && !member->has_gpu)) {
		member->read_ns = 0;
		roster->changes++;
	}
	if (known->has_open_gpu && !member->has_gpu)
		member->pidfd = (int)syscall(SYS_pidfd_open, member->pid, 0);
	member->has_library |= known->has_library;
	member->has_gpu |= known->has_open_gpu;
	member->has_open_gpu = known->has_open_gpu;
}

static bool is_worth_keeping(const struct roster *roster, const struct member *member)
{
	if (member->uses || member->round == roster->round)
		return true;
	return member->has_library &&
	       (!member->ended_ns || (member->has_gpu && clock_wall_ns() - member->ended_ns < roster->keep_ns));
}

static void tend(struct roster *roster, struct member *member, int64_t now_ns)
{
	if (member->ended_ns || member->is_ignored)
		return;
	member->has_open_gpu &= member->round == roster->round;
	struct process_end end = collector_process_end(roster->collector, member->pid);
	/* An older end is that of another with its pid. */
	if (end.time_ns && end.time_ns > member->started_ns)
		note_end(member, end.time_ns, end.status);
	else if (member->seems_gone || now_ns - member->started_ns < REREAD_NS || now_ns - member->read_ns >= REREAD_NS)
		reread(roster, member, now_ns);
}

void roster_refresh(struct roster *roster, bool with_all)
{
	int64_t now_ns = clock_monotonic_ns();
	if (now_ns - roster->refreshed_ns < REFRESH_NS && with_all == roster->has_all)
		return;
	roster->refreshed_ns = now_ns;
	roster->has_all = with_all;
	roster->round++;
	CLEANUP(vec_release) known_process_list processes = { 0 };
	collector_list_processes(roster->collector, with_all, &processes);
	vec_each(known, &processes)
		take_in(roster, known, now_ns);
	size_t kept = 0;
	vec_each(member, &roster->members) {
		if (is_worth_keeping(roster, *member)) {
			tend(roster, *member, now_ns);
			roster->members.items[kept++] = *member;
			continue;
		}
		if (roster_find(roster, (*member)->pid) == *member)
			map_remove(&roster->by_pid, (*member)->pid);
		member_free(*member);
	}
	roster->members.count = kept;
}

void roster_settle(struct roster *roster)
{
	vec_each(member, &roster->members) {
		(*member)->seems_gone = true;
		tend(roster, *member, clock_monotonic_ns());
	}
}

void roster_step(struct roster *roster, int64_t step_ns)
{
	vec_each(member, &roster->members)
		(*member)->ended_ns += (*member)->ended_ns ? step_ns : 0;
}

static const char *value_of(const void *labels, const char *key)
{
	return json_string_value(json_object_get(labels, key)) ?: "";
}

const char *member_label(const struct member *member, const char *key)
{
	return value_of(member->labels, key);
}

bool member_matches(const struct member *member, struct selector *selector)
{
	return !member->is_ignored &&
	       (selector ? selector_accepts_values(selector, value_of, member->labels, false) : member->has_library);
}

bool member_owns_period(const struct member *member, int64_t start_ns, int64_t stop_ns)
{
	int64_t offset_ns = clock_wall_ns() - clock_monotonic_ns();
	return (!member->has_predecessor || stop_ns > member->started_ns + offset_ns) &&
	       (!member->replaced_ns || start_ns < member->replaced_ns + offset_ns);
}

bool member_has_died(const struct member *member)
{
	return member->ended_ns && (member->status == STATUS_UNKNOWN ? member->has_open_gpu : member->status != 0);
}

char *member_describe_end(const struct member *member)
{
	if (member->status == STATUS_UNKNOWN)
		return text_copy(member->has_open_gpu ? "ended abruptly, by a signal or _exit" : "ended");
	if (!WIFSIGNALED(member->status))
		return text_format("exited with status %d", WEXITSTATUS(member->status));
	const char *name = sigabbrev_np(WTERMSIG(member->status));
	return name ? text_format("was killed by SIG%s", name)
		    : text_format("was killed by signal %d", WTERMSIG(member->status));
}
