/* Reaching tracefs, which describes tracepoints and takes probes. */
#pragma once

#include "base/error.h"

/* Where tracefs has its events folder. Fails with the command that mounts or opens it. */
enum status tracefs_find(const char **folder, struct error *error);
/* Opens a file at the top of tracefs, or gives -1 with errno set. */
int tracefs_open(const char *name, int flags);
/* Fails with the command that lets this user read tracefs. */
enum status tracefs_refuse(struct error *error);
