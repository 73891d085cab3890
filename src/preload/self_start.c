#include "preload/self_start.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>

#include "inject/environment.h"
#include "preload/command_line.h"
#include "preload/injection_file.h"
#include "preload/keeper.h"
#include "preload/symbols.h"

/* "PID:SINCE:KEEPER", of the first process that the shim saw or of the one that matched. It outlasts an exec. */
#define MARK_VARIABLE "KERNLIGHT_SELF_START"
#define NO_MATCH_YET 0
/* A pid that is nobody's child. */
#define NO_READER 1

#define ANSWER_BYTES (128 << 10)
#define MAX_ANSWERS 1024
#define START_MS 10000
#define FINISH_MS 15000
#define VERDICT_MS 3000
/* A shorter command is more likely a probe, or somebody looking around, than the workload. */
#define WORKLOAD_SECONDS 2

struct mark {
	long pid, since_seconds, keeper;
};

/* The environment's, as the workload may change that. */
static struct mark own_mark;

static struct mark read_mark(void)
{
	long fields[3] = { 0 };
	const char *at = variable_value(MARK_VARIABLE) ?: "";
	for (size_t i = 0; i < 3; i++, at += *at == ':')
		while (*at >= '0' && *at <= '9' && fields[i] < INT_MAX * 4L)
			fields[i] = 10 * fields[i] + *at++ - '0';
	return (struct mark){ fields[0], fields[1], fields[2] };
}

/* For good, and apart from the workload's heap. NULL if there is no room. */
static void *map_memory(size_t size)
{
	long address = RAW_CALL(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return address < 0 ? NULL : (void *)address;
}

static bool has_same_name(const char *a, const char *b)
{
	for (; *a && *a == *b; a++, b++)
		if (*a == '=')
			return true;
	return false;
}

/* `block` has NAME=VALUE, each with a NUL, and then a NUL, and stays. Shells have a setenv() of their own, not yet
 * usable. */
static void set_variables(char *block)
{
	size_t count = 0;
	while (environ[count])
		count++;
	char **entries = map_memory((count + MAX_ANSWERS + 1) * sizeof(*entries));
	if (!entries)
		return;
	for (size_t i = 0; i < count; i++)
		entries[i] = environ[i];
	for (int added = 0; *block && added < MAX_ANSWERS; block += text_length(block) + 1, added++) {
		size_t at = 0;
		while (entries[at] && !has_same_name(entries[at], block))
			at++;
		entries[at] = block;
	}
	environ = entries;
}

static void write_mark(struct mark mark)
{
	static char block[sizeof(MARK_VARIABLE) + 72];
	struct line line = line_over(block, sizeof(block));
	line_add(&line, MARK_VARIABLE);
	const long fields[] = { mark.pid, mark.since_seconds, mark.keeper };
	for (size_t i = 0; i < 3; i++) {
		line_add(&line, i ? ":" : "=");
		line_add_number(&line, fields[i]);
	}
	set_variables(block);
	own_mark = mark;
}

/* Returns whether all of it came in time. */
static bool read_answer(long fd, char *answer, long deadline_ms)
{
	long size = 0;
	for (long left_ms; (left_ms = deadline_ms - keeper_now_ms()) > 0;) {
		if (keeper_poll(&(struct pollfd){ (int)fd, POLLIN }, left_ms) <= 0)
			continue;
		long count = RAW_CALL(SYS_read, fd, answer + size, ANSWER_BYTES - size);
		if (count <= 0 && count != -EINTR)
			return false;
		size += count > 0 ? count : 0;
		if (size > 2 && !answer[size - 1] && !answer[size - 2])
			return true;
	}
	return false;
}

static long start_reader(long pid, long start_ns, char **arguments)
{
	char pid_text[24], start_text[24], *answer = map_memory(ANSWER_BYTES);
	struct line pid_line = line_over(pid_text, sizeof(pid_text)),
		    start_line = line_over(start_text, sizeof(start_text));
	line_add_number(&pid_line, pid);
	line_add_number(&start_line, start_ns);
	int pipe_fds[2] = { -1, -1 };
	long keeper = -1, deadline_ms = keeper_now_ms() + START_MS;
	if (answer && !RAW_CALL(SYS_pipe2, pipe_fds, O_CLOEXEC))
		keeper = keeper_start(&(struct keeper_task){
			{ SELF_START_READER_WORD, pid_text, start_text }, pipe_fds[1], pid, arguments });
	RAW_CALL(SYS_close, pipe_fds[1]);
	bool has_answer = keeper > 0 && read_answer(pipe_fds[0], answer, deadline_ms);
	RAW_CALL(SYS_close, pipe_fds[0]);
	if (has_answer) {
		set_variables(answer);
		return keeper;
	}
	if (keeper < 0)
		injection_file_add(pid, INJECTION_FAILED, true,
				   "cannot start a reader: no process, descriptor or memory was left");
	else if (!keeper_finish(keeper, deadline_ms - keeper_now_ms()))
		injection_file_add(pid, INJECTION_FAILED, true, "the reader was not ready within 10 s");
	return NO_READER;
}

static void tell_verdict(long since_seconds)
{
	char text[24];
	struct line line = line_over(text, sizeof(text));
	line_add_number(&line, since_seconds);
	long keeper = keeper_start(&(struct keeper_task){ { SELF_START_VERDICT_WORD, text }, -1 });
	if (keeper > 0)
		keeper_finish(keeper, VERDICT_MS);
}

void self_start_leave(void)
{
	struct mark mark = own_mark;
	if (!mark.pid || mark.pid != RAW_CALL(SYS_getpid) || !__atomic_exchange_n(&own_mark.pid, 0, __ATOMIC_RELAXED))
		return;
	if (mark.keeper == NO_MATCH_YET &&
	    (mark.pid == 1 || injection_now_seconds() - mark.since_seconds >= WORKLOAD_SECONDS))
		tell_verdict(mark.since_seconds);
	else if (mark.keeper > NO_READER && !keeper_await(mark.keeper, 0) &&
		 !RAW_CALL(SYS_kill, -mark.keeper, SELF_START_LEAVING_SIGNAL))
		keeper_await(mark.keeper, FINISH_MS);
}

static void on_exit_call(void *unused)
{
	(void)unused;
	self_start_leave();
}

/* Registered before the loader's own, and for no library, so that it runs after every destructor. */
static void leave_at_exit(void)
{
	int (*add)(void (*)(void *), void *, void *) = symbols_find("__cxa_atexit", NULL);
	if (add && own_mark.pid == RAW_CALL(SYS_getpid))
		add(on_exit_call, NULL, NULL);
}

/* A whole pod is injected, so what cannot be profiled, or is left to the agent, must notice nothing. */
static bool is_passed_over_in_pod(void)
{
	const char *agent_file = variable_value(SELF_START_AGENT_VARIABLE);
	return agent_file &&
	       (!symbols_find("gnu_get_libc_version", NULL) ||
		(!variable_value(SELF_START_OPTIONS_VARIABLE) && !RAW_CALL(SYS_faccessat, AT_FDCWD, agent_file, 0)));
}

static bool is_wanted(void)
{
	const char *disable = variable_value(INJECT_DISABLE_VARIABLE);
	if ((!variable_value(SELF_START_OPTIONS_VARIABLE) && !variable_value(SELF_START_PATTERN_VARIABLE)) ||
	    (disable && *disable && !text_equals(disable, "0")))
		return false;
	/* Only glibc tells the shim's constructor that a program is setuid. */
	return RAW_CALL(SYS_getuid) == RAW_CALL(SYS_geteuid) && RAW_CALL(SYS_getgid) == RAW_CALL(SYS_getegid);
}

void self_start_consider(char **arguments)
{
	static const char *const verdicts[] = { [COMMAND_MATCHES] = INJECTION_MATCHED,
						[COMMAND_DIFFERS] = INJECTION_NO_MATCH,
						[COMMAND_PATTERN_INVALID] = INJECTION_INVALID,
						[COMMAND_TOO_SLOW] = INJECTION_TOO_SLOW,
						[COMMAND_UNKNOWN] = "unreadable" };
	if (!is_wanted() || is_passed_over_in_pod())
		return;
	struct mark inherited = own_mark = read_mark(), fresh = { RAW_CALL(SYS_getpid), injection_now_seconds() };
	long start_ns = keeper_now_ms() * 1000000;
	bool is_descendant = inherited.keeper || variable_value(INJECT_READER_VARIABLE);
	char shown[INJECTION_TEXT_BYTES + 2];
	enum command_verdict verdict = command_line_judge(
		is_descendant ? NULL : variable_value(SELF_START_PATTERN_VARIABLE), shown, sizeof(shown));
	if (verdict == COMMAND_IS_OURS)
		return;
	bool matches = verdict == COMMAND_MATCHES && !is_descendant;
	injection_file_add(fresh.pid, is_descendant ? INJECTION_DESCENDANT : verdicts[verdict], matches, shown);
	if (matches) {
		fresh.keeper = start_reader(fresh.pid, start_ns,
					    symbols_find("gnu_get_libc_version", NULL) ? arguments : NULL);
		write_mark(fresh);
	} else if (!inherited.pid && !is_descendant) {
		/* An invalid pattern is told once, at the start, and so by no process at its exit. */
		if (verdict == COMMAND_PATTERN_INVALID) {
			tell_verdict(fresh.since_seconds);
			fresh.pid = INT_MAX;
		}
		write_mark(fresh);
	}
	leave_at_exit();
}
