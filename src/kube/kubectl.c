#include "kube/kubectl.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/vec.h"
#include "kube/fields.h"

#define TIMEOUT_S 120
#define POLL_US 10000
#define OUTPUT_MAX_BYTES (256 << 20)
#define QUOTE_MAX_BYTES 1000
#define STATUS_NOT_RUN 127
#define FORWARDING "Forwarding from 127.0.0.1:"

/* It writes to files in memory, so that it never waits for a reader. */
struct child {
	pid_t pid;
	int out, err;
	int64_t deadline_ns;
};

static void child_release(struct child *child)
{
	if (child->pid > 0 && !kill(child->pid, SIGKILL))
		waitpid(child->pid, NULL, 0);
	closep(&child->out);
	closep(&child->err);
}

/* One in the background is out of Ctrl-C's reach, since a capture still downloads after that. */
static _Noreturn void become_kubectl(const struct child *child, const char **argv, pid_t parent, bool is_background)
{
	if (is_background) {
		setsid();
		dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	}
	if (!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent && dup2(child->out, STDOUT_FILENO) >= 0 &&
	    dup2(child->err, STDERR_FILENO) >= 0)
		execvp(argv[0], (char **)argv);
	_exit(STATUS_NOT_RUN);
}

static struct error *start(const struct kubectl *kubectl, const char *const *words, bool is_background,
			   struct child *child)
{
	*child = (struct child){ .out = memfd_create("kubectl", MFD_CLOEXEC),
				 .err = memfd_create("kubectl", MFD_CLOEXEC),
				 .deadline_ns = clock_monotonic_ns() + TIMEOUT_S * SECOND_NS };
	if (!kube_is_name(kubectl->namespace))
		return error_new(ERROR_USAGE, "'%s' cannot be a namespace's name: see 'kubectl get namespaces'",
				 kubectl->namespace);
	CLEANUP(freep) char *context = text_format("--context=%s", kubectl->context ?: "");
	CLEANUP(freep) char *namespace = text_format("--namespace=%s", kubectl->namespace);
	CLEANUP(vec_release) VEC(const char *) argv = { 0 };
	vec_push(&argv, "kubectl");
	vec_push(&argv, namespace);
	if (kubectl->context)
		vec_push(&argv, context);
	while (*words)
		vec_push(&argv, *words++);
	vec_push(&argv, NULL);
	/* Left ignored by whoever started us, it would leave no status to collect. */
	signal(SIGCHLD, SIG_DFL);
	pid_t parent = getpid();
	if (child->out < 0 || child->err < 0 || (child->pid = fork()) < 0)
		return error_errno(errno, "cannot start kubectl");
	if (!child->pid)
		become_kubectl(child, argv.items, parent, is_background);
	return NULL;
}

static struct error *read_output(int fd, struct buffer *out)
{
	struct stat status;
	if (fstat(fd, &status) || status.st_size > OUTPUT_MAX_BYTES ||
	    !file_read_at(fd, buffer_reserve(out, status.st_size), status.st_size, 0))
		return error_new(ERROR_LIMIT, "cannot read what kubectl printed, which may have %d MiB at most",
				 OUTPUT_MAX_BYTES >> 20);
	out->size += status.st_size;
	return NULL;
}

static struct error *failure(const struct child *child, const char *verb, const char *how)
{
	CLEANUP(buffer_release) struct buffer said = { 0 };
	TRY(read_output(child->err, &said));
	/* `kubectl exec` ends with a line of its own, which says less than the command did. */
	const char *own = strstr(buffer_text(&said), "\ncommand terminated with exit code");
	if (own)
		said.size = own - buffer_text(&said);
	while (said.size && said.bytes[said.size - 1] == '\n')
		said.size--;
	const char *text = buffer_text(&said), *last_break = strrchr(text, '\n');
	return error_new(ERROR_SYSTEM, "'kubectl %s' %s: %.*s", verb, how, QUOTE_MAX_BYTES,
			 last_break ? last_break + 1 : text);
}

/* Waits a moment. The pid becomes 0 once it has ended. */
static struct error *poll_child(struct child *child, const char *verb)
{
	int status;
	usleep(POLL_US);
	if (waitpid(child->pid, &status, WNOHANG) != child->pid)
		return clock_monotonic_ns() < child->deadline_ns ? NULL : failure(child, verb, "took too long");
	child->pid = 0;
	if (WIFEXITED(status) && WEXITSTATUS(status) == STATUS_NOT_RUN)
		return error_new(ERROR_NOT_FOUND, "cannot run kubectl: install it in a folder of PATH");
	return status ? failure(child, verb, "failed") : NULL;
}

struct error *kubectl_run(const struct kubectl *kubectl, const char *const *words, struct buffer *out)
{
	CLEANUP(child_release) struct child child;
	TRY(start(kubectl, words, false, &child));
	while (child.pid)
		TRY(poll_child(&child, words[0]));
	return read_output(child.out, out);
}

struct error *kubectl_list(const struct kubectl *kubectl, const char *const *words, json_t **items)
{
	CLEANUP(vec_release) VEC(const char *) all = { 0 };
	vec_push(&all, "get");
	vec_push(&all, "--output=json");
	while (*words)
		vec_push(&all, *words++);
	vec_push(&all, NULL);
	CLEANUP(buffer_release) struct buffer text = { 0 };
	TRY(kubectl_run(kubectl, all.items, &text));
	json_auto_t *list = json_loads(buffer_text(&text), JSON_ALLOW_NUL, NULL);
	if (!json_is_array(kube_field(list, "items")))
		return error_new(ERROR_CORRUPT,
				 "'kubectl get %s' printed no list: check that it is Kubernetes' kubectl",
				 all.items[2]);
	*items = json_incref(kube_field(list, "items"));
	return NULL;
}

struct error *kubectl_list_release(const struct kubectl *kubectl, const char *kinds, json_t **items)
{
	CLEANUP(freep)
	char *selector = text_format("--selector=app.kubernetes.io/name=kernlight,app.kubernetes.io/instance%s%s",
				     kubectl->release ? "=" : "", kubectl->release ?: "");
	json_auto_t *found = NULL;
	TRY(kubectl_list(kubectl, WORDS(kinds, selector), &found));
	if (!json_array_size(found))
		return error_new(ERROR_NOT_FOUND,
				 "Kernlight is not installed in the namespace %s%s: look for it with 'helm list -A'",
				 kubectl->namespace, kubectl->release ? " under that name" : "");
	const char *first = kube_label(json_array_get(found, 0), "app.kubernetes.io/instance");
	for (size_t i = 1; i < json_array_size(found); i++) {
		const char *other = kube_label(json_array_get(found, i), "app.kubernetes.io/instance");
		if (strcmp(first, other))
			return error_new(ERROR_USAGE, "the namespace %s has both %s and %s: choose with --release",
					 kubectl->namespace, first, other);
	}
	*items = TAKE(found);
	return NULL;
}

struct error *kubectl_read_secret(const struct kubectl *kubectl, const char *reference, struct buffer *value)
{
	const char *key = text_base_name(reference);
	if (key == reference || strpbrk(key, "\"\\"))
		return error_new(ERROR_CORRUPT, "'%s' does not name a token: it should be SECRET/KEY", reference);
	CLEANUP(freep) char *secret = text_format("secret/%.*s", (int)(key - reference - 1), reference);
	CLEANUP(freep)
	char *output = text_format("--output=go-template={{with index .data \"%s\"}}{{base64decode .}}{{end}}", key);
	TRY(kubectl_run(kubectl, WORDS("get", secret, output), value));
	return value->size ? NULL : error_new(ERROR_NOT_FOUND, "%s has nothing under '%s': add it", secret, key);
}

struct error *kubectl_forward(const struct kubectl *kubectl, const char *service, int *port)
{
	CLEANUP(freep) char *target = text_format("service/%s", service);
	CLEANUP(child_release) struct child child;
	TRY(start(kubectl, WORDS("port-forward", "--address=127.0.0.1", "--pod-running-timeout=20s", target, ":http"),
		  true, &child));
	while (child.pid) {
		CLEANUP(buffer_release) struct buffer out = { 0 };
		TRY(read_output(child.out, &out));
		const char *line = strstr(buffer_text(&out), FORWARDING);
		if (line && strchr(line, '\n')) {
			*port = (int)strtol(line + strlen(FORWARDING), NULL, 10);
			child.pid = 0;
			return NULL;
		}
		TRY(poll_child(&child, "port-forward"));
	}
	return failure(&child, "port-forward", "ended at once");
}
