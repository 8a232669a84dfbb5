#include "record/events/permissions.h"

#include "base/parse.h"
#include "record/events/trial.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define CAPABILITIES_FOR_PERF (BIT(21) /* CAP_SYS_ADMIN */ | BIT(38) /* CAP_PERFMON */)

bool permissions_are_androids(void)
{
    return sysfs_exists("/system/bin/setprop");
}

static void read_status(struct permissions *permissions)
{
    struct buffer content = {0};
    if (sysfs_read(&content, "/proc/self/status") == STATUS_OK)
        for (struct cursor lines = cursor_over(buffer_bytes(&content)); cursor_left(&lines);) {
            struct cursor line = cursor_over(cursor_until(&lines, '\n'));
            const struct bytes key = text_word(&line);
            uint64_t value = 0;
            if (text_is(key, "CapEff:") && parse_hex(text_word(&line), &value))
                permissions->is_capable = value & CAPABILITIES_FOR_PERF;
            if (text_is(key, "Seccomp:"))
                permissions->has_seccomp_filter = text_is(text_word(&line), "2");
        }
    buffer_free(&content);
}

void permissions_read(struct permissions *permissions)
{
    *permissions = (struct permissions){
        .paranoid = sysfs_number(SETTING_UNKNOWN, SYSCTL_FOLDER "/perf_event_paranoid"),
        .is_android = permissions_are_androids(),
    };
    read_status(permissions);
    struct sysfs_line map;
    permissions->is_contained = sysfs_line(&map, "/proc/self/uid_map") && !strstr(map.text, "4294967295");
    permissions->is_capable &= !permissions->is_contained;
    /* Android enforces, and may hide the file that says so. */
    const int64_t enforce = sysfs_number(permissions->is_android ? 1 : -1, "/sys/fs/selinux/enforce");
    permissions->selinux_enforces = enforce == 1;
    if (enforce >= 0)
        sysfs_line(&permissions->selinux_context, "/proc/self/attr/current");
}

void permissions_append_sysctl(struct buffer *out, const char *name, int64_t value)
{
    if (!permissions_are_androids())
        buffer_printf(out, "`sudo sysctl kernel.%s=%" PRId64 "`", name, value);
    else if (!strcmp(name, "perf_event_max_sample_rate") || !strcmp(name, "perf_event_mlock_kb"))
        buffer_printf(out,
                      "`adb shell 'setprop debug.%s %" PRId64
                      "; setprop security.perf_harden 1; setprop security.perf_harden 0'`",
                      name, value);
    else
        buffer_printf(out, "`adb root; adb shell 'echo %" PRId64 " >" SYSCTL_FOLDER "/%s'`", value, name);
}

static void explain_paranoid(const struct permissions *permissions, int64_t needed, struct buffer *out)
{
    buffer_printf(out, "kernel.perf_event_paranoid is %" PRId64 "; run ", permissions->paranoid);
    if (permissions->is_android && needed >= 1)
        buffer_printf(out, "`adb shell setprop security.perf_harden 0`");
    else
        permissions_append_sysctl(out, "perf_event_paranoid", needed);
    if (permissions->is_contained)
        buffer_printf(out, " outside this container");
}

static void explain_selinux(const struct permissions *permissions, struct buffer *out)
{
    const char *context = permissions->selinux_context.text;
    buffer_printf(out, "SELinux forbids it to %s; run %s", *context ? context : "this process",
                  permissions->is_android
                      ? "`adb root` (on a userdebug build)"
                      : "`sudo setenforce 0`, or allow the perf_event class in the policy");
}

void permissions_explain(const struct permissions *permissions, enum perf_access access, int cause,
                         struct buffer *out)
{
    const int64_t needed = 2 - (int64_t)access;
    const char *as_root = permissions->is_android ? "run `adb root` first" : "run eprof with sudo";
    /* The kernel's own checks of the first three levels answer EACCES. */
    if (cause == EPERM && permissions->has_seccomp_filter && permissions_try(ACCESS_OWN_USER_CODE) == EPERM)
        buffer_printf(out,
                      "a seccomp filter, as containers have, blocks perf_event_open; start the container "
                      "with `--cap-add PERFMON` or `--security-opt seccomp=unconfined`");
    else if (!permissions->is_capable && access == ACCESS_PROBES)
        buffer_printf(out, "it takes CAP_PERFMON or CAP_SYS_ADMIN; %s", as_root);
    else if (!permissions->is_capable && permissions->paranoid > needed)
        explain_paranoid(permissions, needed, out);
    else if (permissions->selinux_enforces)
        explain_selinux(permissions, out);
    else if (!permissions->is_capable)
        buffer_printf(out, "the kernel keeps it for root; %s", as_root);
    else
        buffer_printf(out, "a security module or kernel lockdown forbids it; see `dmesg` and "
                           "`cat /sys/kernel/security/lockdown`");
}

const char *permissions_explain_hidden_pmus(void)
{
    return permissions_are_androids() ? "SELinux hides " PMU_FOLDER " from the shell; run `adb root` first"
                                      : PMU_FOLDER " is unreadable; run as root";
}

/* The mount's mode opens only its top folder. The files in it are for their group, which gid= sets. */
void permissions_explain_tracefs(struct buffer *out)
{
    if (permissions_are_androids())
        buffer_printf(out, "SELinux keeps most of it from the shell, so run `adb root` first");
    else
        buffer_printf(out,
                      "run eprof as root, or run `sudo mount -o remount,mode=750,gid=%u /sys/kernel/tracing`",
                      (unsigned)getegid());
}

int permissions_try(enum perf_access access)
{
    const struct perf_attr attr = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_SW_CPU_CLOCK,
        .flags = access == ACCESS_KERNEL ? 0 : ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV,
    };
    cpu_set_t cpus;
    cpu_set_online(&cpus);
    return trial_errno(&attr, trial_placement(&cpus, access == ACCESS_WHOLE_CPU ? -1 : 0));
}
