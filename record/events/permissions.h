/* What stands between this process and the kernel's perf events, and the command that lifts each. */
#pragma once

#include "record/events/sysfs.h"

enum {
    SETTING_UNKNOWN = -1000
};

/* Each needs more than the one before. */
enum perf_access {
    ACCESS_OWN_USER_CODE,
    ACCESS_KERNEL,
    ACCESS_WHOLE_CPU,
    ACCESS_TRACEPOINT_FIELDS,
    ACCESS_PROBES,
};

struct permissions {
    int64_t paranoid; /* or SETTING_UNKNOWN */
    bool is_android;
    bool is_capable;   /* has CAP_PERFMON or CAP_SYS_ADMIN over the whole machine */
    bool is_contained; /* in a user namespace, where capabilities do not count */
    bool has_seccomp_filter;
    bool selinux_enforces;
    struct sysfs_line selinux_context; /* "" without SELinux */
};

bool permissions_are_androids(void);
void permissions_read(struct permissions *permissions);
/* Appends "CAUSE; FIX" for an open that needed `access` and failed with `cause`, EACCES or EPERM. */
void permissions_explain(const struct permissions *permissions, enum perf_access access, int cause,
                         struct buffer *out);
/* Appends the command, in backquotes, that sets kernel.NAME on this kind of system. */
void permissions_append_sysctl(struct buffer *out, const char *name, int64_t value);
/* "CAUSE; FIX" for PMUs whose files in sysfs cannot be read. */
const char *permissions_explain_hidden_pmus(void);
/* Appends how to let this user read tracefs. */
void permissions_explain_tracefs(struct buffer *out);
/* Tries the least that `access` covers. Gives 0 or an errno. ACCESS_OWN_USER_CODE to ACCESS_WHOLE_CPU. */
int permissions_try(enum perf_access access);
