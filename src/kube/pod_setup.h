/* What the init container of an injected pod leaves beside the bundle. */
#pragma once

#include "base/error.h"

/* First: the kubelet would make a folder of a missing POD_PRELOAD_FILE, which cannot be mounted over an image's file.
 */
struct error *pod_setup_begin(const char *folder);
/* Writes the files of pod_files.h into `folder`. `agent_address` may be NULL. */
struct error *pod_setup_write(const char *folder, const char *agent_address);
