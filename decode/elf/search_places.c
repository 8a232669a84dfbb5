/* Where an image's files may be. docs/symbols.md lists the same places in the same order. */
#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/search.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

enum {
    OWN_ROOT = 0,
    PADDED_ID_SIZE = 20
};

/* Offers a path as process `pid` sees it. */
__attribute__((format(printf, 4, 5))) static bool try_path(struct search *search, uint32_t pid,
                                                           enum evidence evidence, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX)
        return false;
    errno = 0;
    const int fd = image_set_open(search->image->set, pid, path);
    /* A folder that is closed to us may hold nothing, so only a file that we can see counts. */
    const int cause = errno;
    if (fd < 0 && cause && cause != ENOENT && pid == OWN_ROOT && evidence != EVIDENCE_NONE &&
        access(path, F_OK) == 0)
        search_note_unreadable(search, path, cause);
    return search_offer(search, fd, path, evidence);
}

static bool try_other_processes(struct search *search)
{
    struct image_set *set = search->image->set;
    for (size_t i = 0; i < COUNT_OF(set->recent_pids); i++) {
        const uint32_t pid = set->recent_pids[i];
        if (pid && try_path(search, pid, EVIDENCE_INODE, "%s", search->path)) {
            image_set_remember_pid(set, pid);
            search->image->state->last_mapping.pid = pid;
            return true;
        }
    }
    return false;
}

static bool try_the_mapped_file(struct search *search, const struct live_system *live)
{
    const struct image_state *state = search->image->state;
    const struct mapped_file *const mappings[] = {&state->last_mapping, &state->first_mapping};
    const size_t count = mappings[0]->pid == mappings[1]->pid ? 1 : 2;
    /* With nothing to check a path against, only the kernel's own link is sure. */
    const bool can_check = state->first_mapping.inode || search->build_id.size;
    for (size_t i = 0; can_check && i < count; i++)
        if (try_path(search, mappings[i]->pid, EVIDENCE_INODE, "%s", search->path))
            return true;
    if (can_check && try_path(search, OWN_ROOT, EVIDENCE_INODE, "%s", search->path))
        return true;
    for (size_t i = 0; i < count; i++)
        if (search_offer(search, live->open_mapped(mappings[i]), search->path, EVIDENCE_PROVEN))
            return true;
    if (can_check)
        return try_other_processes(search);
    return try_path(search, state->last_mapping.pid, EVIDENCE_NAME, "%s", search->path) ||
           try_path(search, OWN_ROOT, EVIDENCE_NAME, "%s", search->path);
}

/* The layouts of distributions, of perf's cache and of debuginfod's. */
static bool try_id_text(struct search *search, uint32_t pid, const char *root, const char *folder,
                        const char *id)
{
    static const char *const endings[] = {".debug", "/debug", "", "/elf", "/vdso"};
    static const char *const kinds[] = {"debuginfo", "executable"};
    const bool wants_code = search->goal == GOAL_FILE;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (try_path(search, pid, EVIDENCE_NONE, "%s%s/.build-id/%.2s/%s%s", root, folder, id, id + 2,
                     endings[i]))
            return true;
    return try_path(search, pid, EVIDENCE_NONE, "%s%s/%s/%s", root, folder, id, kinds[wants_code]) ||
           try_path(search, pid, EVIDENCE_NONE, "%s%s/%s/%s", root, folder, id, kinds[!wants_code]);
}

static bool try_by_id(struct search *search, uint32_t pid, const char *root, const char *folder)
{
    char text[BUILD_ID_TEXT_SIZE];
    struct build_id id = search->build_id;
    if (!root || !id.size || search->goal == GOAL_ARCHIVE || search->goal == GOAL_BYTECODE)
        return false;
    /* Most of these folders do not exist, and each would cost seven tries. */
    char top[PATH_MAX];
    snprintf(top, sizeof top, "%s%s/", root, folder);
    if (pid == OWN_ROOT && access(top, F_OK) != 0)
        return false;
    if (try_id_text(search, pid, root, folder, build_id_format(&id, text)))
        return true;
    /* Padding hides the size: linkers make IDs of 8, 16 or 20 bytes. */
    while (id.size > 8 && search->build_id.size == PADDED_ID_SIZE &&
           !memcmp(id.bytes + id.size - 4, "\0\0\0", 4)) {
        id.size -= 4;
        if (try_id_text(search, pid, root, folder, build_id_format(&id, text)))
            return true;
    }
    return false;
}

/* Beside `path`, as GDB looks: by the debug link, or else by the file's own name. */
static bool try_beside(struct search *search, uint32_t pid, const char *root, const char *folder,
                       const char *path, enum evidence evidence)
{
    const char *name = file_base_name(path);
    const int length = name - path;
    if (search->goal != GOAL_DEBUG_FILE)
        return false;
    if (search->link &&
        (try_path(search, pid, EVIDENCE_NONE, "%s%s%.*s%s", root, folder, length, path, search->link) ||
         try_path(search, pid, EVIDENCE_NONE, "%s%s%.*s.debug/%s", root, folder, length, path, search->link)))
        return true;
    return try_path(search, pid, evidence, "%s%s%s.debug", root, folder, path) ||
           try_path(search, pid, evidence, "%s%s%.*s.debug/%s", root, folder, length, path, name);
}

/* What the image's file is called on a host. */
static const char *file_name(const struct search *search, char name[NAME_MAX + 1])
{
    const struct image_identity *identity = &search->image->identity;
    if (identity->kind == IMAGE_KERNEL)
        return "vmlinux";
    const char *base = file_base_name(identity->path);
    if (identity->kind != IMAGE_MODULE)
        return base;
    base += *base == '[';
    snprintf(name, NAME_MAX + 1, "%.*s.ko", (int)strcspn(base, ".]"), base);
    return name;
}

static bool try_given_folder(struct search *search, const char *folder)
{
    char buffer[NAME_MAX + 1];
    char name[NAME_MAX + 2];
    const char *path = search->image->identity.path;
    snprintf(name, sizeof name, "/%s", file_name(search, buffer));
    if (try_by_id(search, OWN_ROOT, folder, "") ||
        try_path(search, OWN_ROOT, EVIDENCE_NAME, "%s/%s", folder, path + (*path == '/')))
        return true;
    if (search->member &&
        (try_path(search, OWN_ROOT, EVIDENCE_NAME, "%s%s", folder, search->path) ||
         try_path(search, OWN_ROOT, EVIDENCE_NAME, "%s/%s", folder, file_base_name(search->path))))
        return true;
    return try_beside(search, OWN_ROOT, folder, "", path, EVIDENCE_NAME) ||
           try_path(search, OWN_ROOT, EVIDENCE_NAME, "%s%s", folder, name) ||
           try_beside(search, OWN_ROOT, folder, "", name, EVIDENCE_NAME);
}

/* The debug files of a whole system: the target's, the one in --symfs, or this one. */
static bool try_system(struct search *search, uint32_t pid, const char *root)
{
    if (search->goal == GOAL_SUPPLEMENT && try_path(search, pid, EVIDENCE_NONE, "%s%s", root, search->path))
        return true;
    return try_by_id(search, pid, root, SYSTEM_DEBUG_DIR) ||
           try_beside(search, pid, root, "", search->path, EVIDENCE_NONE) ||
           try_beside(search, pid, root, SYSTEM_DEBUG_DIR, search->path, EVIDENCE_NONE) ||
           try_path(search, pid, EVIDENCE_NONE, "%s" SYSTEM_DEBUG_DIR "%s", root, search->path);
}

static bool try_caches(struct search *search)
{
    const char *home = getenv("HOME");
    return try_by_id(search, OWN_ROOT, getenv("PERF_BUILDID_DIR"), "") ||
           try_by_id(search, OWN_ROOT, home, "/.debug") ||
           try_by_id(search, OWN_ROOT, getenv("DEBUGINFOD_CACHE_PATH"), "") ||
           try_by_id(search, OWN_ROOT, getenv("XDG_CACHE_HOME"), "/debuginfod_client") ||
           try_by_id(search, OWN_ROOT, home, "/.cache/debuginfod_client") ||
           try_by_id(search, OWN_ROOT, home, "/.debuginfod_client_cache");
}

/* `path` may name a member of an archive. */
static bool try_indexed(void *context, const char *path)
{
    static const char *const endings[] = {"", ".gz", ".xz", ".zst"};
    struct search *search = context;
    char buffer[NAME_MAX + 1];
    const char *name = file_name(search, buffer);
    bool has_the_name = false;
    for (size_t i = 0; i < COUNT_OF(endings) && text_starts_with(file_base_name(path), name); i++)
        has_the_name |= strcmp(file_base_name(path) + strlen(name), endings[i]) == 0;
    const char *refused = search->refused;
    const char *own_member = search->member;
    const char *separator = strstr(path, "!/");
    search->member = separator ? separator + strlen("!/") : own_member;
    const bool is_over = try_path(search, OWN_ROOT, has_the_name ? EVIDENCE_NAME : EVIDENCE_NONE, "%.*s",
                                  separator ? (int)(separator - path) : PATH_MAX, path);
    search->member = own_member;
    if (!has_the_name)
        search->refused = refused;
    return is_over;
}

struct folder_index *image_set_folders(struct image_set *set)
{
    if (!set->folders.entries_seen)
        for (size_t i = 0; i < set->search.debug_dir_count; i++)
            folder_index_add(&set->folders, set->search.debug_dirs[i]);
    return &set->folders;
}

static bool try_below_given_folders(struct search *search)
{
    struct folder_index *folders = image_set_folders(search->image->set);
    char name[NAME_MAX + 1];
    return folder_index_visit(folders, file_name(search, name), try_indexed, search) ||
           folder_index_visit_build(folders, &search->build_id, try_indexed, search);
}

static bool try_elsewhere(struct search *search, uint32_t pid)
{
    const struct image_search *options = &search->image->set->search;
    if (options->symfs &&
        (try_given_folder(search, options->symfs) || try_system(search, OWN_ROOT, options->symfs)))
        return true;
    for (size_t i = 0; i < options->debug_dir_count; i++)
        if (try_given_folder(search, options->debug_dirs[i]))
            return true;
    const enum evidence own_path = options->symfs ? EVIDENCE_NONE : EVIDENCE_NAME;
    if (try_below_given_folders(search) ||
        (!pid && *search->path != '[' && try_path(search, OWN_ROOT, own_path, "%s", search->path)))
        return true;
    return (pid && try_system(search, pid, "")) || try_system(search, OWN_ROOT, "") || try_caches(search);
}

bool search_all_places(struct search *search)
{
    const struct image_state *state = search->image->state;
    const struct live_system *live = search->image->set->search.live;
    const uint32_t pid = live && search->goal != GOAL_SUPPLEMENT ? state->last_mapping.pid : OWN_ROOT;
    const bool is_mapped_file =
        pid && search->goal != GOAL_DEBUG_FILE && search->image->identity.kind == IMAGE_FILE;
    if (is_mapped_file && !state->is_only_in_memory && try_the_mapped_file(search, live))
        return true;
    /* On a device, a file that is not the mapped one needs a build ID to vouch for it. */
    if ((!pid || search->build_id.size || state->file) && try_elsewhere(search, pid))
        return true;
    return is_mapped_file && search_offer_memory(search);
}
