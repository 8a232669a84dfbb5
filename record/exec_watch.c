#include "record/exec_watch.h"

#include "base/clock.h"
#include "base/file.h"
#include "record/events/trial.h"
#include "record/sampler/ring.h"
#include "record/thread.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_ROOTS = 512,
    MAX_PROGRAMS = 32,
    HOLD_MS = 1000,
    LINK_SIZE = 48
};

struct root {
    uint32_t pid;
    char *path; /* a descriptor would keep the program from unmounting it */
};

struct held_program {
    uint32_t pid; /* 0 in a free place */
    int fd;
    uint64_t identity;
    uint64_t since;
    uint64_t path_hash;
};

static struct {
    VEC(struct ring) rings;
    VEC(struct pollfd) waits; /* the first is for the order to stop */
    pthread_t thread;
    bool is_running;
    dev_t pinned_devices[3];

    pthread_mutex_t lock; /* over all that follows */
    struct root roots[MAX_ROOTS];
    size_t root_count;
    struct held_program programs[MAX_PROGRAMS];
    size_t program_count;
} watch = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool read_link(uint32_t pid, const char *name, char link[LINK_SIZE], char target[PATH_MAX])
{
    snprintf(link, LINK_SIZE, "/proc/%" PRIu32 "/%s", pid, name);
    const ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[MAX_OF(length, 0)] = '\0';
    return length > 0;
}

static void let_go(struct held_program *program)
{
    if (program->pid)
        close(program->fd);
    program->pid = 0;
}

/* A program is held only on a filesystem that nobody could unmount anyway. */
static void hold_program(uint32_t pid, const char *link, const char *path)
{
    struct stat info;
    if (stat(link, &info) != 0 ||
        !memmem(watch.pinned_devices, sizeof watch.pinned_devices, &info.st_dev, sizeof info.st_dev))
        return;
    const uint64_t identity = hash_pair(info.st_dev, info.st_ino);
    for (size_t i = 0; i < MAX_PROGRAMS; i++)
        if (watch.programs[i].pid && watch.programs[i].identity == identity)
            return;
    struct held_program *program = &watch.programs[watch.program_count++ % MAX_PROGRAMS];
    let_go(program);
    const int fd = open(link, O_PATH | O_CLOEXEC);
    if (fd >= 0)
        *program = (struct held_program){pid, fd, identity, clock_now(), hash_bytes(bytes_of_string(path))};
}

static void note_exec(uint32_t pid)
{
    char link[LINK_SIZE];
    char target[PATH_MAX];
    if (read_link(pid, "exe", link, target))
        hold_program(pid, link, target);
    if (!read_link(pid, "root", link, target) || strcmp(target, "/") == 0)
        return;
    struct root *root = &watch.roots[watch.root_count++ % MAX_ROOTS];
    free(root->path);
    *root = (struct root){pid, strdup(target)};
}

/* Gives whether any program is still held. */
static bool serve_rings(void)
{
    VEC_EACH (ring, &watch.rings) {
        ring_refresh(ring);
        for (struct perf_record record; ring_peek(ring, &record); ring_pass(ring, &record)) {
            struct cursor body = cursor_over(record.body);
            if (record.type == RECORD_COMM && record.misc & MISC_COMM_EXEC)
                note_exec(cursor_u32(&body));
        }
        ring_release(ring);
    }
    bool holds_any = false;
    for (size_t i = 0; i < MAX_PROGRAMS; i++) {
        if (watch.programs[i].pid && clock_now() - watch.programs[i].since >= HOLD_MS * NS_PER_MS)
            let_go(&watch.programs[i]);
        holds_any |= watch.programs[i].pid != 0;
    }
    return holds_any;
}

static void *run(void *context)
{
    for (int timeout = -1;
         poll(watch.waits.items, watch.waits.count, timeout) >= 0 && !watch.waits.items[0].revents;) {
        pthread_mutex_lock(&watch.lock);
        timeout = serve_rings() ? HOLD_MS : -1;
        pthread_mutex_unlock(&watch.lock);
    }
    return context;
}

static void watch_cpu(int cpu)
{
    const struct perf_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_SW_DUMMY,
                                   .flags = ATTR_COMM | ATTR_COMM_EXEC | ATTR_WATERMARK,
                                   .wakeup = 1};
    const int fd = trial_open(&attr, (struct placement){-1, cpu, -1});
    struct ring ring;
    if (fd < 0)
        return;
    if (!VEC_RESERVE(&watch.rings, 1) || !VEC_RESERVE(&watch.waits, 1) ||
        !ring_map(&ring, fd, sysconf(_SC_PAGESIZE))) {
        close(fd);
        return;
    }
    watch.rings.items[watch.rings.count++] = ring;
    watch.waits.items[watch.waits.count++] = (struct pollfd){fd, POLLIN, 0};
    ioctl(fd, PERF_IOC_ENABLE, 0);
}

void exec_watch_start(void)
{
    static const char *const pinned[COUNT_OF(watch.pinned_devices)] = {"/", ".", "/tmp"};
    if (geteuid() != 0 || !VEC_PUSH(&watch.waits, (struct pollfd){eventfd(0, EFD_CLOEXEC), POLLIN, 0}))
        return;
    struct stat info;
    for (size_t i = 0; i < COUNT_OF(pinned); i++)
        watch.pinned_devices[i] = stat(pinned[i], &info) == 0 ? info.st_dev : 0;
    cpu_set_t online;
    cpu_set_online(&online);
    for (int cpu = -1; (cpu = cpu_set_next(&online, cpu)) >= 0;)
        watch_cpu(cpu);
    watch.is_running =
        watch.rings.count && watch.waits.items[0].fd >= 0 && thread_start(&watch.thread, run, NULL) == 0;
}

void exec_watch_stop(void)
{
    if (watch.is_running) {
        eventfd_write(watch.waits.items[0].fd, 1);
        pthread_join(watch.thread, NULL);
    }
    VEC_EACH (ring, &watch.rings)
        ring_unmap(ring);
    VEC_EACH (wait, &watch.waits)
        close(wait->fd);
    for (size_t i = 0; i < MAX_PROGRAMS; i++)
        let_go(&watch.programs[i]);
    for (; watch.root_count; watch.root_count = MIN_OF(watch.root_count, MAX_ROOTS) - 1)
        free(watch.roots[MIN_OF(watch.root_count, MAX_ROOTS) - 1].path);
    VEC_FREE(&watch.rings);
    VEC_FREE(&watch.waits);
    watch.is_running = false;
}

int exec_watch_open_root(uint32_t pid)
{
    int fd = -1;
    pthread_mutex_lock(&watch.lock);
    for (size_t i = 0; i < MIN_OF(watch.root_count, MAX_ROOTS) && fd < 0; i++)
        if (watch.roots[i].pid == pid && watch.roots[i].path)
            fd = open(watch.roots[i].path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    pthread_mutex_unlock(&watch.lock);
    return fd;
}

/* The caller compares the build ID, if there is one. */
int exec_watch_open_program(const struct mapped_file *mapped)
{
    const uint64_t path_hash = hash_bytes(bytes_of_string(mapped->path));
    int fd = -1;
    pthread_mutex_lock(&watch.lock);
    for (const struct held_program *program = watch.programs;
         program < watch.programs + MAX_PROGRAMS && fd < 0; program++) {
        char link[LINK_SIZE];
        snprintf(link, sizeof link, "/proc/self/fd/%d", program->fd);
        if (program->pid == mapped->pid && program->path_hash == path_hash &&
            mapped_file_is(mapped, program->fd))
            file_open(link, &fd, NULL);
    }
    pthread_mutex_unlock(&watch.lock);
    return fd;
}
