#include "inject/host_signal.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "inject/host_signal_machine.h"

/* Looking takes nine system calls, so it gets rarer while the workload leaves its handlers alone. */
#define LEAST_CLAIM_PERIOD_NS 10000000
#define MOST_CLAIM_PERIOD_NS 100000000
#define QUIET_PARTS 16

struct kernel_action {
	host_signal_handler *handler;
	uint64_t flags;
	void (*restorer)(void);
	uint64_t mask;
};

bool host_signal_is_harmless(void)
{
	struct utsname names;
	char *rest;
	if (uname(&names))
		return false;
	long major = strtol(names.release, &rest, 10), minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
	return major > 5 || (major == 5 && minor >= HOST_OLDEST_LINUX_5);
}

static struct kernel_action swap_action(int number, const struct kernel_action *action)
{
	struct kernel_action old = { 0 };
	RAW_CALL(SYS_rt_sigaction, number, action, &old, sizeof(old.mask));
	return old;
}

static bool is_function(host_signal_handler *handler)
{
	return (void *)handler != (void *)SIG_DFL && (void *)handler != (void *)SIG_IGN;
}

/*
 * No handler of the workload's may run on top of ours: it could jump away, or be a collector's that scans the stack.
 * But the kernel keeps an ignored signal that finds the main thread blocking it, and interrupts another thread.
 */
static uint64_t choose_mask(void)
{
	static const int often_ignored[] = { SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGHUP, SIGINT, SIGQUIT, SIGPIPE };
	uint64_t mask = UINT64_MAX & ~host_signal_bit(SIGKILL) & ~host_signal_bit(SIGSTOP);
	for (size_t i = 0; i < sizeof(often_ignored) / sizeof(*often_ignored); i++)
		if (!is_function(swap_action(often_ignored[i], NULL).handler))
			mask &= ~host_signal_bit(often_ignored[i]);
	return mask;
}

void host_signal_claim(struct host_signal *signal, int64_t now_ns)
{
	struct kernel_action ours = { signal->handler, SA_SIGINFO | SA_ONSTACK | SA_RESTART | RESTORER_FLAG, RESTORER,
				      choose_mask() };
	signal->mask = ours.mask;
	struct kernel_action present = swap_action(HOST_SIGNAL, NULL);
	bool is_in_place = present.handler == ours.handler && present.mask == ours.mask;
	if (!is_in_place)
		signal->changed_ns = now_ns;
	int64_t period_ns = LEAST_CLAIM_PERIOD_NS + (now_ns - signal->changed_ns) / QUIET_PARTS;
	signal->claim_due_ns = now_ns + (period_ns < MOST_CLAIM_PERIOD_NS ? period_ns : MOST_CLAIM_PERIOD_NS);
	if (is_in_place)
		return;
	if (present.handler != ours.handler)
		signal->previous = present.handler;
	present = swap_action(HOST_SIGNAL, &ours);
	if (present.handler != ours.handler)
		signal->previous = present.handler;
}

void host_signal_pass_on(const struct host_signal *signal, siginfo_t *info, void *context)
{
	host_signal_handler *previous = signal->previous;
	if (is_function(previous)) {
		previous(HOST_SIGNAL, info, context);
	} else if (!previous) {
		swap_action(HOST_SIGNAL, &(struct kernel_action){ 0 });
		RAW_CALL(SYS_tgkill, RAW_CALL(SYS_getpid), RAW_CALL(SYS_gettid), HOST_SIGNAL);
	}
}

uint64_t host_signal_change_mask(int how, uint64_t mask)
{
	uint64_t old = 0;
	RAW_CALL(SYS_rt_sigprocmask, how, &mask, &old, sizeof(mask));
	return old;
}

/* Others, such as fork, are restarted whatever the handler's flags. */
static bool obeys_restart_flag(const ucontext_t *context)
{
	static const short calls[] = {
		SYS_read,    SYS_readv,	   SYS_write,	 SYS_writev,	   SYS_openat,		SYS_ioctl,
		SYS_wait4,   SYS_waitid,   SYS_accept,	 SYS_accept4,	   SYS_connect,		SYS_recvfrom,
		SYS_recvmsg, SYS_recvmmsg, SYS_sendto,	 SYS_sendmsg,	   SYS_sendmmsg,	SYS_flock,
		SYS_fcntl,   SYS_splice,   SYS_sendfile, SYS_mq_timedsend, SYS_mq_timedreceive,
#ifdef SYS_open
		SYS_open,
#endif
	};
	int operation = (int)CALL_SECOND_ARGUMENT(context) & FUTEX_CMD_MASK;
	if (CALL_NUMBER(context) == SYS_futex)
		return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
	for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++)
		if (CALL_NUMBER(context) == calls[i])
			return true;
	return false;
}

/* The first handler to run decides whether an interrupted call is restarted. */
bool host_signal_make_way(ucontext_t *context)
{
	if (!obeys_restart_flag(context) || !is_restarting(context))
		return false;
	uint64_t pending = 0, blocked;
	RAW_CALL(SYS_rt_sigpending, &pending, sizeof(pending));
	memcpy(&blocked, &context->uc_sigmask, sizeof(blocked));
	for (pending &= ~blocked; pending; pending &= pending - 1) {
		struct kernel_action action = swap_action(__builtin_ctzll(pending) + 1, NULL);
		if (!is_function(action.handler))
			continue;
		if (!(action.flags & SA_RESTART)) {
			CALL_RESULT(context) = -EINTR;
			SAVED_PC(context) += CALL_INSTRUCTION_BYTES;
		}
		return true;
	}
	return false;
}
