/*
 * The signal by which a thread's CPU timer interrupts it. docs/reference/unprivileged.md says why it is this one, and
 * why it makes no call fail.
 */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* glibc's SIGSETXID. Through glibc it cannot be handled, blocked or waited for, and glibc's handler ignores timers. */
#define HOST_SIGNAL 33

/* The first release of Linux 5 that raises CPU timers' signals only on the way back to user space. */
#ifdef __aarch64__
#define HOST_OLDEST_LINUX_5 16
#else
#define HOST_OLDEST_LINUX_5 10
#endif

typedef void host_signal_handler(int number, siginfo_t *info, void *context);

/* Set `handler`, and zero the rest. */
struct host_signal {
	host_signal_handler *handler;
	host_signal_handler *_Atomic previous; /* or SIG_DFL or SIG_IGN */
	_Atomic uint64_t mask;		       /* what to block while the library works */
	_Atomic int64_t changed_ns, claim_due_ns;
};

/* Whether timers' signals are raised only on the way back to user space. */
bool host_signal_is_harmless(void);
/* Installs the handler. Needed again when that is due: glibc installs its own with the first thread, and the mask
 * follows the workload's handlers. */
void host_signal_claim(struct host_signal *signal, int64_t now_ns);
/* For a signal that is not from our timer. */
void host_signal_pass_on(const struct host_signal *signal, siginfo_t *info, void *context);
/*
 * If a signal of the workload's has interrupted a system call, and ours has overtaken it, gives the call the outcome
 * that it would have had. Returns whether the handler should make way at once.
 */
bool host_signal_make_way(ucontext_t *context);

/* Returns the mask that was. */
uint64_t host_signal_change_mask(int how, uint64_t mask);

static inline uint64_t host_signal_bit(int number)
{
	return UINT64_C(1) << (number - 1);
}
