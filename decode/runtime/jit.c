#include "decode/runtime/jit.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/parse.h"
#include "decode/runtime/growing_file.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum {
    /* How old the names may be, in milliseconds: when one fits, since its address may have been reused;
     * when none does; and when the process has no map at all. */
    MAX_AGE_ON_HIT = 50,
    MAX_AGE_ON_MISS = 10,
    MAX_AGE_WITHOUT_MAP = 250,
    MAX_ANCESTORS = 64,
    START_TIME_FIELD = 20, /* of /proc/PID/stat, after the name */
    CLOCK_SLACK_SECONDS = 2,
};

struct jit_names {
    struct growing_file map;
    struct growing_file dump;
    struct list_reader list;
    struct jit_list code;
    size_t parent_count; /* how many names the parent had at the fork */
    uint32_t own_pid;
    bool told_of_stale_map, told_of_reuse;
    uint64_t read_at, searched_at;
};

static void release(void *data)
{
    struct jit_names *jit = data;
    growing_file_close(&jit->map);
    growing_file_close(&jit->dump);
    jit_list_free(&jit->code);
    free(jit);
}

/* NULL when memory runs out. */
static struct jit_names *names_of(struct image *image)
{
    struct jit_names *jit = image_runtime_data(image, &jit_runtime, sizeof *jit, release);
    if (jit)
        jit->code.names = image_added_names(image);
    return jit;
}

struct jit_list *jit_list_of(struct image *image)
{
    struct jit_names *jit = names_of(image);
    return jit ? &jit->code : NULL;
}

bool jit_follows_list(struct image *image)
{
    const struct jit_names *jit = image->identity.kind == IMAGE_JIT ? names_of(image) : NULL;
    return jit && jit->list.read;
}

static void read_process_file(const struct image *image, const char *name, struct buffer *content)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/%s", image->identity.pid, name);
    if (image_set_search(image->set)->live)
        image_set_read(image->set, path, content);
}

/* In seconds since 1970; 0 when unknown. A short process is often gone before its samples are named. */
static int64_t process_start(const struct image *image)
{
    struct buffer text = {0};
    uint64_t start_ticks = 0;
    read_process_file(image, "stat", &text);
    const char *name_end = strrchr(buffer_string(&text), ')');
    struct cursor fields = cursor_over(bytes_of_string(name_end ? name_end + 1 : ""));
    for (unsigned i = 1; i < START_TIME_FIELD; i++)
        text_word(&fields);
    const bool is_alive = parse_number(text_word(&fields), &start_ticks);
    buffer_free(&text);
    const uint64_t wall_time = clock_read(CLOCK_REALTIME);
    if (is_alive)
        return (wall_time - clock_read(CLOCK_BOOTTIME)) / NS_PER_SECOND + start_ticks / sysconf(_SC_CLK_TCK);
    const uint64_t now = clock_now();
    const uint64_t started_at = image_set_search(image->set)->live ? image->process_started_at : 0;
    return started_at && started_at <= now ? (wall_time - (now - started_at)) / NS_PER_SECOND : 0;
}

/* Nothing deletes these maps, so one may be left from an earlier process with the same pid. */
static bool is_older_than_process(const struct image *image, int fd)
{
    struct stat info;
    return fstat(fd, &info) == 0 && info.st_mtime + CLOCK_SLACK_SECONDS < process_start(image);
}

static bool try_map(struct image *image, uint32_t root_pid, const char *root, const char *folder,
                    uint32_t pid)
{
    struct jit_names *jit = names_of(image);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s/perf-%" PRIu32 ".map", root, folder, pid);
    const int fd = image_set_open(image->set, root_pid, path);
    if (fd < 0)
        return false;
    if (is_older_than_process(image, fd)) {
        if (!jit->told_of_stale_map)
            notify(image_set_search(image->set)->notifier,
                   "not using %s: it is older than its process; have the program write it again", path);
        jit->told_of_stale_map = true;
        close(fd);
        return false;
    }
    growing_file_adopt(&jit->map, fd, root_pid, path);
    return true;
}

static bool try_map_folders(struct image *image, uint32_t root_pid, const char *root, uint32_t pid)
{
    return try_map(image, root_pid, root, "/tmp", pid) ||
           try_map(image, root_pid, root, "/data/local/tmp", pid);
}

/* An app's process is named PACKAGE or PACKAGE:SUFFIX, but only some time after its fork. */
static bool try_app_folder(struct image *image)
{
    struct buffer command = {0};
    read_process_file(image, "cmdline", &command);
    char package[NAME_MAX + 1];
    const char *name = buffer_string(&command);
    snprintf(package, sizeof package, "%.*s", (int)strcspn(name, ":"), name);
    buffer_free(&command);
    return strchr(package, '.') && *package != '.' && !strchr(package, '/') &&
           try_map(image, image->identity.pid, "/data/data/", package, image->identity.pid);
}

static void find_live_map(struct image *image, const struct live_system *live)
{
    struct jit_names *jit = names_of(image);
    const uint32_t pid = image->identity.pid;
    if (!jit->own_pid)
        jit->own_pid = live->own_pid(pid);
    if (!try_map_folders(image, pid, "", jit->own_pid) && !try_map_folders(image, 0, "", pid))
        try_app_folder(image);
}

/* Nothing in a map says which process wrote it, or on which machine. */
static void report_unproven_names(const struct image *image, const char *path)
{
    if (path)
        notify(
            image_set_search(image->set)->notifier,
            "using %s, which cannot be shown to be the recorded process's: if it is another's, JIT code has "
            "wrong names; give the right one with --debug-dir",
            path);
}

/* The recorder has taken or refused any map that it could see. A later one may be of any process. */
static void offer_later_map(struct image *image)
{
    char path[64];
    struct stat info;
    snprintf(path, sizeof path, "/tmp/perf-%" PRIu32 ".map", image->identity.pid);
    if (!image_added_names(image)->names.count && stat(path, &info) == 0 &&
        clock_nanoseconds(info.st_mtim) >= image->origin.written_at)
        notify(image_set_search(image->set)->notifier,
               "not using %s: it was written after the recording; if the recorded process wrote it, add "
               "--debug-dir /tmp",
               path);
}

static void find_saved_map(struct image *image)
{
    const struct image_search *search = image_set_search(image->set);
    const uint32_t pid = image->identity.pid;
    const enum arch_id arch = image->identity.arch;
    if (search->symfs && try_map_folders(image, 0, search->symfs, pid))
        return;
    for (size_t i = 0; i < search->debug_dir_count; i++)
        if (try_map(image, 0, search->debug_dirs[i], "", pid))
            return;
    if (arch != ARCH_UNKNOWN && arch != arch_host()->id)
        return;
    if (image->origin.has_jit_names)
        offer_later_map(image);
    else if (try_map_folders(image, 0, "", pid))
        report_unproven_names(image, names_of(image)->map.path);
}

/* False when the names were young enough. On a host they are read once. */
static bool refresh(struct image *image, uint64_t max_age)
{
    struct jit_names *jit = names_of(image);
    struct image_set *set = image->set;
    const struct live_system *live = image_set_search(set)->live;
    const bool is_forced = !image->has_current_names;
    const struct sample_time sampled = image_set_time(set);
    const bool is_outdated = sampled.is_monotonic && sampled.nanoseconds > jit->code.read_before;
    const uint64_t now = live ? clock_read(CLOCK_MONOTONIC_COARSE) / NS_PER_MS : 0;
    if (!is_forced && (!live || (now - jit->read_at < max_age && !is_outdated)))
        return false;
    const uint64_t reading_began = live && sampled.is_monotonic ? clock_now() : 0;
    /* A dump tells all that a map does, and when. */
    if (!jit->map.path && !jit->dump.path && (is_forced || now - jit->searched_at >= MAX_AGE_WITHOUT_MAP)) {
        jit->searched_at = now;
        if (live)
            find_live_map(image, live);
        else
            find_saved_map(image);
    }
    growing_file_update(&jit->map, set, perf_map_read, &jit->code);
    growing_file_update(&jit->dump, set, jitdump_read, &jit->code);
    if (jit->list.read)
        jit->list.read(&jit->list, image);
    image->has_current_names = true;
    jit->read_at = now;
    jit->code.read_before = reading_began;
    return true;
}

/* A recorder follows the names as they change. A host has only the finished list, which may lack times. */
static void report_reuse(struct image *image, uint64_t address)
{
    struct jit_names *jit = names_of(image);
    const struct image_search *search = image_set_search(image->set);
    if (search->live || jit->code.has_times || jit->told_of_reuse ||
        !added_names_are_ambiguous(image_added_names(image), address))
        return;
    jit->told_of_reuse = true;
    notify(search->notifier,
           "process %" PRIu32 " put new JIT code in the place of old, whose samples have the new names; "
           "record with eprof while the process writes its map",
           image->identity.pid);
}

/* Gives the id of the code that lay at the address when it was sampled, and the list that has it; or 0. */
static uint32_t find_code(struct image *image, uint64_t address, const struct jit_list **list)
{
    const struct jit_names *jit =
        image->identity.kind == IMAGE_JIT && !image->is_unloaded ? names_of(image) : NULL;
    if (!jit)
        return 0;
    const uint64_t time = image_set_time(image->set).nanoseconds;
    *list = &jit->code;
    uint32_t id = jit_list_find(*list, SIZE_MAX, address, time);
    if (refresh(image, id ? MAX_AGE_ON_HIT : MAX_AGE_ON_MISS))
        id = jit_list_find(*list, SIZE_MAX, address, time);
    report_reuse(image, address);
    for (unsigned depth = 0; !id && image->parent && depth < MAX_ANCESTORS; depth++) {
        const size_t count = jit->parent_count;
        image = image->parent;
        if (!(jit = names_of(image)))
            return 0;
        *list = &jit->code;
        id = jit_list_find(*list, count, address, time);
    }
    return id;
}

static bool find_symbol(struct image *image, uint64_t address, struct symbol *symbol)
{
    const struct jit_list *list;
    const uint32_t id = find_code(image, address, &list);
    return id && added_names_find(list->names, id, address, symbol);
}

static size_t find_lines(struct image *image, uint64_t address, struct source_frame frames[MAX_INLINE_DEPTH])
{
    const struct jit_list *list;
    const uint32_t id = find_code(image, address, &list);
    return id && jit_list_line(list, id, address, frames);
}

static bool find_table(struct image *image, uint64_t address, struct jit_table *table)
{
    const struct jit_list *list;
    const uint32_t id = find_code(image, address, &list);
    return id && jit_list_table(list, id, table);
}

static bool notice_fork(struct image *child)
{
    struct jit_names *jit = names_of(child);
    const struct jit_names *inherited = names_of(child->parent);
    if (!jit || !inherited)
        return false;
    refresh(child->parent, 0);
    jit->parent_count = image_added_names(child->parent)->names.count;
    jit->list = inherited->list;
    return true;
}

static int open_saved_dump(const struct image *file, const struct mapped_file *mapped, char path[PATH_MAX])
{
    const struct image_set *set = file->set;
    const char *recorded = mapped->path;
    const struct image_search *search = image_set_search(set);
    int fd = -1;
    for (size_t i = 0; i < search->debug_dir_count && fd < 0; i++) {
        snprintf(path, PATH_MAX, "%s/%s", search->debug_dirs[i], file_base_name(recorded));
        fd = image_set_open(set, 0, path);
    }
    if (fd >= 0)
        return fd;
    snprintf(path, PATH_MAX, "%s%s", search->symfs ? search->symfs : "", recorded);
    fd = image_set_open(set, 0, path);
    if (fd >= 0 && !search->symfs && !image_is_recorded_file(file, mapped, fd))
        report_unproven_names(file, path);
    return fd;
}

static int open_live_dump(const struct image_set *set, const struct mapped_file *mapped)
{
    const uint32_t roots[] = {mapped->pid, 0};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        const int fd = image_set_open(set, roots[i], mapped->path);
        if (fd >= 0 && mapped_file_is(mapped, fd))
            return fd;
        if (fd >= 0)
            close(fd);
    }
    return image_set_search(set)->live->open_mapped(mapped);
}

/* The names of the mapping's process, which the next look-up reads anew. NULL when memory runs out. */
static struct jit_names *expire_names(struct image_set *set, const struct mapped_file *mapped)
{
    struct image *image = image_set_jit_image(set, mapped->pid, mapped->arch);
    if (!image)
        return NULL;
    image->has_current_names = false;
    return names_of(image);
}

/* The writer of a jitdump maps the file, only so that a profiler hears of it. */
static bool notice_mapping(struct image *file, const struct mapped_file *mapped)
{
    const char *name = file_base_name(file->identity.path);
    if (!text_starts_with(name, "jit-") || !text_ends_with(name, ".dump"))
        return true;
    struct jit_names *jit = expire_names(file->set, mapped);
    if (!jit)
        return false;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", mapped->path);
    const int fd = image_set_search(file->set)->live ? open_live_dump(file->set, mapped)
                                                     : open_saved_dump(file, mapped, path);
    if (fd >= 0) {
        jit->code.mapped = image_set_time(file->set);
        growing_file_close(&jit->dump);
        growing_file_adopt(&jit->dump, fd, mapped->pid, path);
    }
    return true;
}

bool jit_follow_list(struct image *library, const struct mapped_file *mapped,
                     void (*read)(struct list_reader *, struct image *))
{
    struct jit_names *jit = expire_names(library->set, mapped);
    if (jit)
        jit->list = (struct list_reader){
            .read = read, .library = library->id, .base = mapped->start - mapped->offset};
    return jit != NULL;
}

const struct runtime jit_runtime = {.find_symbol = find_symbol,
                                    .find_lines = find_lines,
                                    .find_table = find_table,
                                    .notice_mapping = notice_mapping,
                                    .notice_fork = notice_fork};
