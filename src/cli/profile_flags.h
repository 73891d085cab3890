/* Nsight Systems' options: those that `profile` honours, and an answer for each of the other common ones. */
#pragma once

#include "capture/participant.h"
#include "cli/label_flag.h"
#include "record/profile.h"

struct profile_request {
	struct profile_options options;
	struct participant_options captures; /* only for a self-started reader */
	bool shows_injections;
	bool has_agent; /* set beforehand: an agent will read the process unless a file is wanted */
	word_list command;
	label_list labels;
	char host_name[HOST_NAME_MAX + 1];
};

/* Prints the notices. Takes a zeroed request; release it even after an error. */
struct error *profile_flags_parse(char **argv, bool is_self_started, struct profile_request *request);
void profile_request_release(struct profile_request *request);
