#include "record/android_settings.h"

#include "base/clock.h"
#include "base/parse.h"
#include "base/subprocess.h"
#include "record/events/permissions.h"

#include <stdio.h>
#include <unistd.h>

#define HARDENING "security.perf_harden"
#define LOCKED_MEMORY "debug.perf_event_mlock_kb"
#define WANTED_KB_TEXT "2052"

enum {
    WANTED_KB = 2052, /* for each CPU: a ring that holds whole stack copies, and its control page */
    LONGEST_WAIT_MS = 3000
};

static void get_property(const char *name, char value[static PROPERTY_SIZE])
{
    struct buffer output = {0};
    const bool is_read =
        subprocess_capture((const char *const[]){"/system/bin/getprop", name, NULL}, &output) == 0;
    const struct bytes text = text_trim(buffer_bytes(&output));
    snprintf(value, PROPERTY_SIZE, "%.*s", is_read ? (int)text.size : 0,
             is_read && text.size ? (const char *)text.data : "");
    buffer_free(&output);
}

static bool set_property(const char *name, const char *value)
{
    struct buffer output = {0};
    const int status =
        subprocess_capture((const char *const[]){"/system/bin/setprop", name, value, NULL}, &output);
    buffer_free(&output);
    return status == 0;
}

static bool is_hardened(void)
{
    return sysfs_number(0, SYSCTL_FOLDER "/perf_event_paranoid") > 1;
}

/* The kernel applies no limit at a paranoia of -1. */
static bool lacks_locked_memory(void)
{
    return sysfs_number(-1, SYSCTL_FOLDER "/perf_event_paranoid") >= 0 &&
           sysfs_number(WANTED_KB, SYSCTL_FOLDER "/perf_event_mlock_kb") < WANTED_KB;
}

void android_settings_relax(struct android_settings *settings, bool maps_rings,
                            const struct notifier *notifier)
{
    if (geteuid() == 0 || !permissions_are_androids())
        return;
    const bool raises_limit = maps_rings && lacks_locked_memory();
    if (!raises_limit && !is_hardened())
        return;
    get_property(HARDENING, settings->hardening);
    get_property(LOCKED_MEMORY, settings->locked_memory);
    /* init applies the limit, a moment later, whenever the hardening is set to 0. */
    if (raises_limit && !set_property(LOCKED_MEMORY, WANTED_KB_TEXT))
        return;
    settings->are_changed = set_property(HARDENING, "0") || raises_limit;
    if (!settings->are_changed)
        return;
    notify(notifier, "set " HARDENING " to 0%s, until the end",
           raises_limit ? " and " LOCKED_MEMORY " to " WANTED_KB_TEXT : "");
    const uint64_t deadline = clock_now() + LONGEST_WAIT_MS * NS_PER_MS;
    while ((is_hardened() || (raises_limit && lacks_locked_memory())) && clock_now() < deadline)
        usleep(10000);
}

void android_settings_restore(struct android_settings *settings, const struct notifier *notifier)
{
    if (!settings->are_changed)
        return;
    settings->are_changed = false;
    /* An unset property left the kernel hardened, as 1 does. */
    const bool is_restored = set_property(LOCKED_MEMORY, settings->locked_memory) &&
                             set_property(HARDENING, "0") &&
                             set_property(HARDENING, *settings->hardening ? settings->hardening : "1");
    if (!is_restored)
        notify(notifier, "could not put the properties back; run `adb shell setprop " HARDENING " 1`");
}
