#include "decode/elf/jit.h"

#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/growing_file.h"
#include "decode/elf/image_state.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    /* How old the names may be, in milliseconds: when one fits, since its address may have been reused;
     * when none does; and when the process has no map at all. */
    MAX_AGE_ON_HIT = 50,
    MAX_AGE_ON_MISS = 10,
    MAX_AGE_WITHOUT_MAP = 250,
    MAX_ANCESTORS = 64,
    EPOCHS_BETWEEN_SWEEPS = 8,
    START_TIME_FIELD = 20, /* of /proc/PID/stat, after the name */
    CLOCK_SLACK_SECONDS = 2,
};

struct jit_names {
    struct growing_file map;
    struct growing_file dump;
    struct art_reader art;
    struct image *parent;
    size_t parent_count; /* of its names, at the fork */
    uint32_t heirs;      /* children that may still need these names */
    bool has_ended, is_released;
    uint32_t own_pid;
    bool was_read;
    bool told_of_stale_map;
    uint32_t epoch;
    uint64_t read_at, hunted_at;
};

static struct jit_names *names_of(struct image *image)
{
    struct image_state *state = image->state;
    if (!state->jit && (!state->set->search.live || VEC_PUSH(&state->set->running_jit, image)))
        state->jit = calloc(1, sizeof *state->jit);
    return state->jit;
}

void jit_release(struct image *image)
{
    struct jit_names *jit = image->state->jit;
    added_names_free(&image->state->added);
    if (!jit)
        return;
    growing_file_close(&jit->map, image->state->set);
    growing_file_close(&jit->dump, image->state->set);
    *jit = (struct jit_names){.is_released = true};
}

static uint64_t milliseconds(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / NS_PER_MS;
}

static void read_process_file(const struct image *image, const char *name, struct buffer *content)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/%s", image->identity.pid, name);
    image_set_read_live(image->state->set, path, content);
}

/* Nothing deletes these maps, so one may be left from an earlier process with the same pid. */
static bool is_older_than_process(const struct image *image, int fd)
{
    struct buffer text = {0};
    struct stat info;
    uint64_t start_ticks = 0;
    read_process_file(image, "stat", &text);
    const char *name_end = strrchr(buffer_string(&text), ')');
    struct cursor fields = cursor_over(bytes_of_string(name_end ? name_end + 1 : ""));
    for (unsigned i = 1; i < START_TIME_FIELD; i++)
        text_word(&fields);
    const bool is_known = parse_number(text_word(&fields), &start_ticks) && fstat(fd, &info) == 0;
    buffer_free(&text);
    const int64_t boot = (milliseconds(CLOCK_REALTIME) - milliseconds(CLOCK_BOOTTIME)) / 1000;
    return is_known &&
           info.st_mtime + CLOCK_SLACK_SECONDS < boot + (int64_t)(start_ticks / sysconf(_SC_CLK_TCK));
}

static bool try_map(struct image *image, uint32_t root_pid, const char *root, const char *folder,
                    uint32_t pid)
{
    struct image_set *set = image->state->set;
    struct jit_names *jit = image->state->jit;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s/perf-%" PRIu32 ".map", root, folder, pid);
    const int fd = image_set_open(set, root_pid, path);
    if (fd < 0)
        return false;
    if (is_older_than_process(image, fd)) {
        if (!jit->told_of_stale_map)
            notify(set->search.notifier,
                   "not using %s: it is older than its process; have the program write it again", path);
        jit->told_of_stale_map = true;
        close(fd);
        return false;
    }
    growing_file_adopt(&jit->map, set, fd, root_pid, path);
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

static void hunt_live_map(struct image *image, const struct live_system *live)
{
    struct jit_names *jit = image->state->jit;
    const uint32_t pid = image->identity.pid;
    if (!jit->own_pid)
        jit->own_pid = live->own_pid(live->context, pid);
    if (!try_map_folders(image, pid, "", jit->own_pid) && !try_map_folders(image, 0, "", pid))
        try_app_folder(image);
}

static void hunt_saved_map(struct image *image)
{
    const struct image_search *search = &image->state->set->search;
    const uint32_t pid = image->identity.pid;
    const enum arch_id arch = image->identity.arch;
    if (search->symfs && try_map_folders(image, 0, search->symfs, pid))
        return;
    for (size_t i = 0; i < search->debug_dir_count; i++)
        if (try_map(image, 0, search->debug_dirs[i], "", pid))
            return;
    if (arch == ARCH_UNKNOWN || arch == arch_host()->id)
        try_map_folders(image, 0, "", pid);
}

/* False when the names were young enough. On a host they are read once. */
static bool refresh(struct image *image, uint64_t max_age)
{
    struct jit_names *jit = image->state->jit;
    struct image_set *set = image->state->set;
    const struct live_system *live = set->search.live;
    const bool is_forced = !jit->was_read || jit->epoch != set->jit_epoch;
    const uint64_t now = live ? milliseconds(CLOCK_MONOTONIC_COARSE) : 0;
    if (jit->is_released || (!is_forced && (!live || now - jit->read_at < max_age)))
        return false;
    if (!jit->map.path && (is_forced || now - jit->hunted_at >= MAX_AGE_WITHOUT_MAP)) {
        jit->hunted_at = now;
        if (live)
            hunt_live_map(image, live);
        else
            hunt_saved_map(image);
    }
    growing_file_update(&jit->map, set, perf_map_read, &image->state->added);
    growing_file_update(&jit->dump, set, jitdump_read, &image->state->added);
    if (live && jit->art.library)
        art_read(&jit->art, live, image->identity.pid, &image->state->added);
    jit->was_read = true;
    jit->epoch = set->jit_epoch;
    jit->read_at = now;
    return true;
}

static bool is_running(const struct image *image)
{
    struct buffer text = {0};
    if (!image->state->is_retired)
        read_process_file(image, "stat", &text);
    const bool exists = text.size || text.failed;
    buffer_free(&text);
    return exists;
}

/* True once the names are released, which is a sweep after the process was seen to have ended. */
static bool sweep(struct image *image)
{
    struct jit_names *jit = image->state->jit;
    if (!jit)
        return true;
    const bool had_ended = jit->has_ended;
    jit->has_ended = !is_running(image);
    if (!had_ended || !jit->has_ended || jit->heirs)
        return false;
    if (jit->parent)
        jit->parent->state->jit->heirs--;
    jit_release(image);
    image->state->is_retired = true;
    return true;
}

void image_set_expire_jit_names(struct image_set *set)
{
    if (++set->jit_epoch % EPOCHS_BETWEEN_SWEEPS)
        return;
    size_t kept = 0;
    VEC_EACH (image, &set->running_jit)
        if (!sweep(*image))
            set->running_jit.items[kept++] = *image;
    set->running_jit.count = kept;
}

bool jit_find_symbol(struct image *image, uint64_t address, struct symbol *symbol)
{
    const struct jit_names *jit = names_of(image);
    const struct added_names *own = &image->state->added;
    const bool is_known = added_names_find(own, SIZE_MAX, address, symbol);
    if (jit && refresh(image, is_known ? MAX_AGE_ON_HIT : MAX_AGE_ON_MISS) &&
        added_names_find(own, SIZE_MAX, address, symbol))
        return true;
    for (unsigned depth = 0; !is_known && jit && jit->parent && depth < MAX_ANCESTORS; depth++) {
        if (added_names_find(&jit->parent->state->added, jit->parent_count, address, symbol))
            return true;
        jit = jit->parent->state->jit;
    }
    return is_known;
}

bool jit_inherit(struct image *child, struct image *parent)
{
    struct jit_names *jit = names_of(child);
    struct jit_names *inherited = names_of(parent);
    if (!jit || !inherited)
        return false;
    if (jit->parent)
        return true;
    refresh(parent, 0);
    inherited->heirs++;
    jit->parent = parent;
    jit->parent_count = parent->state->added.names.count;
    jit->art = inherited->art;
    return true;
}

static int open_saved_dump(const struct image_set *set, const char *recorded, char path[PATH_MAX])
{
    const struct image_search *search = &set->search;
    int fd = -1;
    for (size_t i = 0; i < search->debug_dir_count && fd < 0; i++) {
        snprintf(path, PATH_MAX, "%s/%s", search->debug_dirs[i], file_base_name(recorded));
        fd = image_set_open(set, 0, path);
    }
    if (fd >= 0)
        return fd;
    snprintf(path, PATH_MAX, "%s%s", search->symfs ? search->symfs : "", recorded);
    return image_set_open(set, 0, path);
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
    return set->search.live->open_mapped(set->search.live->context, mapped);
}

static void adopt_dump(struct image *image, const struct mapped_file *mapped)
{
    struct image_set *set = image->state->set;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", mapped->path);
    const int fd = set->search.live ? open_live_dump(set, mapped) : open_saved_dump(set, mapped->path, path);
    if (fd < 0)
        return;
    growing_file_close(&image->state->jit->dump, set);
    growing_file_adopt(&image->state->jit->dump, set, fd, mapped->pid, path);
}

bool jit_notice_mapping(struct image *file, const struct mapped_file *mapped)
{
    const char *name = file_base_name(file->identity.path);
    const bool is_dump = text_starts_with(name, "jit-") && text_ends_with(name, ".dump");
    const bool is_art = strcmp(name, "libart.so") == 0 || strcmp(name, "libartd.so") == 0;
    if (!is_dump && !is_art)
        return true;
    struct image *image = image_set_jit_image(file->state->set, mapped->pid, mapped->arch);
    struct jit_names *jit = image ? names_of(image) : NULL;
    if (!jit)
        return false;
    if (is_dump)
        adopt_dump(image, mapped);
    else
        jit->art = (struct art_reader){
            .library = file, .mapping_start = mapped->start, .mapping_offset = mapped->offset};
    jit->was_read = false;
    return true;
}
