#include "cli/symbol_flags.h"

#include "agent/symbol_uploader.h"
#include "server/symbol_options.h"

#define AGENT(field) offsetof(struct symbol_options, field)
#define SERVER(field) offsetof(struct symbol_server_options, field)

#define STRIP_FLAG                                                                              \
	{                                                                                       \
		"debuginfo-strip", FLAG_INVERTED_SWITCH, AGENT(sends_whole), NULL,              \
			"upload only symbols and DWARF (the default); =false sends whole files" \
	}
#define TEMP_DIR_FLAG                                                              \
	{                                                                          \
		"debuginfo-temp-dir", FLAG_TEXT, AGENT(temp_dir), "DIR",           \
			"keep stripped copies here until they are uploaded (/tmp)" \
	}

const struct flag symbol_flags[] = {
	STRIP_FLAG,
	TEMP_DIR_FLAG,
	{ "debuginfo-upload-cache-duration", FLAG_DURATION, AGENT(cache_ns), "DURATION",
	  "how long to remember the server's answer about a build id (5m)" },
	{ "debuginfo-upload-disable", FLAG_SWITCH, AGENT(is_disabled), NULL, "upload no symbols" },
	{ 0 },
};

const struct flag symbol_copy_flags[] = { STRIP_FLAG, TEMP_DIR_FLAG, { 0 } };

const struct flag symbol_server_flags[] = {
	{ "symbols-retention-size", FLAG_SIZE, SERVER(max_bytes), "SIZE",
	  "drop the least used symbols beyond this (10GiB)", .min = 1 },
	{ "symbols-retention", FLAG_DURATION, SERVER(retention_ns), "DURATION",
	  "drop symbols this long after their last use (90d)" },
	{ "symbols-claim-timeout", FLAG_DURATION, SERVER(claim_ns), "DURATION",
	  "let another agent upload a file after this long with no part (2m)" },
	{ "debuginfod-urls", FLAG_TEXT, SERVER(debuginfod_urls), "URLS",
	  "ask these debuginfod servers for missing symbols (none)" },
	{ 0 },
};
