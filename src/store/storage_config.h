/* Objects kept where a storage-config.yaml says. docs/reference/object-storage.md describes the file. */
#pragma once

#include "store/objects.h"

/* For those who only list and get: it checks that the bucket can be read, and writes nothing to it. */
struct error *objects_open_configured(const char *path, struct objects **objects);
/* For a server: it checks that the bucket can be written too. With a NULL `path` they are kept under `data_dir`. */
struct error *objects_open_for_server(const char *path, const char *data_dir, struct objects **objects);
