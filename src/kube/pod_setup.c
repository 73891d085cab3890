#include "kube/pod_setup.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "inject/environment.h"
#include "kube/pod_files.h"
#include "net/transfer.h"

/* A Service with no endpoint on this node drops packets, so a pod there waits this long. */
#define AGENT_TIMEOUT_NS (2 * SECOND_NS)
#define REPLY_MAX_BYTES 65536

/* The pod's containers may each have another user. NULL removes the file, since an init container can run twice. */
static struct error *write_file(const char *folder, const char *name, const char *text)
{
	CLEANUP(freep) char *path = text_format("%s/%s", folder, name);
	unlink(path);
	if (!text)
		return NULL;
	CLEANUP(closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
	if (fd < 0 || fchmod(fd, 0444))
		return error_errno(errno, "cannot write %s", path);
	return file_write_all(fd, text, strlen(text), path);
}

static struct error *ask_agent(const char *address)
{
	static const struct peer_words words = { "enable the agent on this node", "give the agent's --http-address",
						 "no flag" };
	CLEANUP(transfer_freep) struct transfer *transfer = NULL;
	CLEANUP(buffer_release) struct buffer reply = { 0 };
	TRY(transfer_new(&(struct client_options){ .server = address, .disable_tls = true }, &words, &transfer));
	curl_easy_setopt(transfer_handle(transfer), CURLOPT_NOPROXY, "*");
	struct transfer_request request = { .path = "/ready",
					    .timeout_ns = AGENT_TIMEOUT_NS,
					    .reply_max_bytes = REPLY_MAX_BYTES };
	TRY(transfer_run(transfer, &request, &reply));
	return transfer_status(transfer) == 200 ? NULL : error_new(ERROR_UNAVAILABLE, "it is not ready");
}

struct error *pod_setup_begin(const char *folder)
{
	return write_file(folder, POD_PRELOAD_FILE, "");
}

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

struct error *pod_setup_write(const char *folder, const char *agent_address)
{
	TRY(write_file(folder, POD_PRELOAD_FILE, POD_LIBRARIES INJECT_SHIM_NAME "\n"));
	TRY(write_file(folder, POD_TOKEN_FILE, variable(POD_TOKEN_VARIABLE)));
	TRY(write_file(folder, POD_CA_FILE, variable(POD_CA_VARIABLE)));
	CLEANUP(error_freep)
	struct error *absence = agent_address ? ask_agent(agent_address) : error_new(ERROR_NOT_FOUND, "none is named");
	if (absence)
		log_info("processes will start readers of their own, for want of an agent: %s", absence->message);
	else
		log_info("the node has an agent, which will read this pod");
	return write_file(folder, POD_AGENT_FILE, absence ? NULL : agent_address);
}
