#include "record/spans/uprobe_events.h"

#include "arch/frames.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "record/events/sysfs.h"
#include "record/events/tracefs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

#define GROUP_PREFIX "eprof_"

/* Without O_APPEND, opening the file would delete everyone's probes. */
static int open_definitions(void)
{
    return tracefs_open("uprobe_events", O_RDWR | O_APPEND);
}

/* The kernel takes each write for a whole command, and dprintf may make several. */
__attribute__((format(printf, 2, 3))) static bool command(int fd, const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    return file_write_all(fd, bytes_of_string(line));
}

/* A group is named for the time of its making. The kernel refuses to remove one that is in use. */
static void remove_leftovers(int fd)
{
    struct buffer definitions = {0};
    file_read_fd(fd, "uprobe_events", MIB, &definitions, NULL);
    for (struct cursor lines = cursor_over(buffer_bytes(&definitions)); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        cursor_until(&line, ':');
        const struct bytes event = text_word(&line);
        struct cursor name = cursor_over(event);
        uint64_t made_at;
        if (text_is(cursor_bytes(&name, strlen(GROUP_PREFIX)), GROUP_PREFIX) &&
            parse_number(cursor_until(&name, '/'), &made_at) && made_at + 60 * NS_PER_SECOND < clock_now())
            command(fd, "-:%.*s\n", (int)event.size, event.data);
    }
    buffer_free(&definitions);
}

/* The definition's syntax has no way to quote a path, so it names a descriptor. */
static bool define(const struct uprobe_events *events, int fd, size_t index, const struct probe_plan *probes)
{
    const struct probe_place *place = &probes->places.items[index];
    const bool is_return = probes->sites.items[index].actions & PROBE_HAS_RETURNED;
    const int file = open(place->image->identity.path, O_PATH | O_CLOEXEC);
    char semaphore[24] = "";
    if (place->semaphore)
        snprintf(semaphore, sizeof semaphore, "(0x%" PRIx64 ")", place->semaphore);
    const bool is_defined =
        file >= 0 &&
        command(fd, "%c:%s/%s /proc/self/fd/%d:0x%" PRIx64 "%s site=\\%zu:u32 sp=$stack caller=%s\n",
                is_return ? 'r' : 'p', events->group, is_return ? "return" : "hit", file, place->offset,
                semaphore, index, has_link_register(kernel_arch()->frames) ? "%lr" : "$stack0");
    const int cause = errno;
    close(file);
    errno = cause;
    return is_defined;
}

enum status uprobe_events_define(struct uprobe_events *events, const struct probe_plan *probes,
                                 struct error *error)
{
    const int fd = open_definitions();
    if (fd < 0 && errno == ENOENT && geteuid() == 0)
        return FAIL(error, STATUS_SYSTEM,
                    "this kernel has no uprobes; build it with CONFIG_UPROBE_EVENTS=y, or use --marks");
    if (fd < 0)
        return FAIL(error, STATUS_SYSTEM,
                    "probing a function takes root, for tracefs' uprobe_events; use sudo, or `adb root` on "
                    "Android, or else record with --marks or --off-cpu");
    remove_leftovers(fd);
    snprintf(events->group, sizeof events->group, GROUP_PREFIX "%" PRIu64, clock_now());
    enum status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < probes->sites.count; i++) {
        events->has_returns |= (probes->sites.items[i].actions & PROBE_HAS_RETURNED) != 0;
        if (!define(events, fd, i, probes))
            status = FAIL(error, STATUS_SYSTEM,
                          "the kernel refuses a probe in %s: %s; it takes Linux 5.6, and no lockdown",
                          probes->places.items[i].image->identity.path, strerror(errno));
    }
    close(fd);
    return status;
}

void uprobe_events_remove(struct uprobe_events *events)
{
    const int fd = *events->group ? open_definitions() : -1;
    if (fd < 0)
        return;
    command(fd, "-:%s/hit\n", events->group);
    if (events->has_returns)
        command(fd, "-:%s/return\n", events->group);
    close(fd);
    *events = (struct uprobe_events){0};
}
