#include "record/events/tracefs.h"

#include "record/events/kernel.h"
#include "record/events/permissions.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum status tracefs_refuse(struct error *error)
{
    struct buffer fix = {0};
    permissions_explain_tracefs(&fix);
    error_format(error, "tracepoints take tracefs, which this user may not read; %s", buffer_string(&fix));
    buffer_free(&fix);
    return STATUS_SYSTEM;
}

/* Root can have a tracefs that is mounted nowhere, and so leaves nothing behind. */
static const char *mount_private_tracefs(void)
{
    enum {
        CLOSE_ON_EXEC = 1,
        CREATE = 6
    };
    static char folder[32];
    const long context = *folder ? -1 : syscall(SYS_fsopen, "tracefs", CLOSE_ON_EXEC);
    if (context < 0)
        return folder;
    syscall(SYS_fsconfig, context, CREATE, NULL, NULL, 0);
    const long mount = syscall(SYS_fsmount, context, CLOSE_ON_EXEC, 0);
    close((int)context);
    if (mount >= 0)
        snprintf(folder, sizeof folder, "/proc/self/fd/%d/events", (int)mount);
    return folder;
}

enum status tracefs_find(const char **folder, struct error *error)
{
    static const char *const folders[] = {"/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"};
    for (size_t i = 0; i <= COUNT_OF(folders); i++) {
        *folder = i < COUNT_OF(folders) ? folders[i] : mount_private_tracefs();
        if (**folder && sysfs_exists("%s", *folder))
            return STATUS_OK;
    }
    struct buffer mounts = {0};
    sysfs_read(&mounts, "/proc/mounts");
    const bool is_mounted = strstr(buffer_string(&mounts), " tracefs ") != NULL;
    buffer_free(&mounts);
    if (is_mounted)
        return tracefs_refuse(error);
    return FAIL(error, STATUS_SYSTEM,
                "tracepoints take tracefs, which is not mounted; run `mount -t tracefs tracefs "
                "/sys/kernel/tracing` as root");
}

int tracefs_open(const char *name, int flags)
{
    const char *folder;
    char path[PATH_MAX];
    errno = EACCES;
    if (tracefs_find(&folder, NULL) != STATUS_OK)
        return -1;
    snprintf(path, sizeof path, "%s%s/../%s", kernel_root(), folder, name);
    return open(path, flags | O_CLOEXEC);
}
