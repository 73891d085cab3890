#include "agent/extraction.h"
#include "base/folder.h"
#include "base/log.h"
#include "cli/commands.h"
#include "kube/pod_setup.h"
#include "record/library_path.h"

static const struct flag flags[] = {
	{ "agent-address", FLAG_TEXT, 0, "HOST:PORT", "where this node's agent answers /ready, if it has one" },
	{ 0 },
};

static struct error *prepare(const char *folder, const char *agent_address)
{
	TRY(folder_create(folder));
	TRY(pod_setup_begin(folder));
	CLEANUP(freep) char *library = library_path_find();
	if (!library)
		return error_new(ERROR_NOT_FOUND, "the library is not in this image: use one from 'make image'");
	TRY(extraction_copy_bundle(library, folder));
	return pod_setup_write(folder, agent_address);
}

static struct error *run(char **argv, int *status)
{
	(void)status;
	const char *agent_address = NULL;
	CLEANUP(vec_release) word_list words = { 0 };
	TRY(flags_parse(&prepare_pod_command, argv, (struct flag_group[]){ { flags, &agent_address }, { 0 } }, &words));
	if (words.count != 1 || !*words.items[0])
		return error_new(ERROR_USAGE, "prepare-pod needs one name: that of the folder to fill");
	/* An init container that fails keeps the workload from starting. */
	CLEANUP(error_freep) struct error *error = prepare(words.items[0], agent_address);
	if (error)
		log_error("this pod will not be profiled: %s", error->message);
	return NULL;
}

const struct command prepare_pod_command = {
	.name = "prepare-pod",
	.usage = "[flags] FOLDER",
	.summary = "Fill an injected pod's volume, as its init container.",
	.takes_words = true,
	.run = run,
};
