/* What the shim and the kernlight that it starts know of each other. docs/reference/profile.md has the variables. */
#pragma once

#define SELF_START_OPTIONS_VARIABLE "KERNLIGHT_PROFILE_ARGS"
#define SELF_START_PATTERN_VARIABLE "KERNLIGHT_INCLUDE"
#define SELF_START_LOG_VARIABLE "KERNLIGHT_INJECTION_LOG"
/* Set in an injected pod. It names a file that exists if the node has an agent. */
#define SELF_START_AGENT_VARIABLE "KERNLIGHT_AGENT_FILE"

/*
 * `kernlight profile THIS PID START_NS FOLDER` reads for that process, which started at that monotonic time with the
 * shim in that folder. It writes NAME=VALUE, each with a NUL, and one more NUL to SELF_START_FD, and closes it.
 */
#define SELF_START_READER_WORD "--reader-for"
#define SELF_START_FD 3
/*
 * The process is exiting, and waits for the reader's parent to end. That is when the reader does, or is when the reader
 * kills it, because descendants go on.
 */
#define SELF_START_LEAVING_SIGNAL 40

/* `kernlight profile THIS UNIX_SECONDS` says on standard error if nothing has matched since then, and why. */
#define SELF_START_VERDICT_WORD "--unmatched-since"

/* A line of the log is Unix seconds, pid, verdict, pattern and command line, with tabs between them. */
#define INJECTION_MATCHED "matched"
#define INJECTION_DESCENDANT "descendant"
#define INJECTION_NO_MATCH "no match"
#define INJECTION_INVALID "invalid pattern"
#define INJECTION_TOO_SLOW "pattern too slow"
/* These follow INJECTION_MATCHED, with a message in place of the command line. */
#define INJECTION_FAILED "failed"
#define INJECTION_OUTPUT "output"

/* Matches have a file of their own, so that no number of other processes pushes them out. */
#define INJECTION_LOG_MATCHES "matched.log"
#define INJECTION_LOG_OTHERS "seen.log"
/* A full one gets this suffix, in place of the one before. */
#define INJECTION_LOG_OLDER ".1"
#define INJECTION_LOG_BYTES (512 << 10)
