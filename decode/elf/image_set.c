/* Interning, and which image a mapping means. */
#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/folder_index.h"
#include "decode/elf/image_state.h"
#include "decode/elf/jit.h"
#include "decode/elf/kernel_names.h"
#include "decode/elf/zip.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define JIT_PATH "[jit]"
#define DELETED_SUFFIX " (deleted)"

enum {
    MAX_SPECIAL_MAPPING = 256 * 1024,
    MAX_FRESH_STARTS = 4
};

struct image_set *image_set_create(const struct image_search *search)
{
    struct image_set *set = calloc(1, sizeof *set);
    if (set && search)
        set->search = *search;
    return set;
}

void image_set_destroy(struct image_set *set)
{
    if (!set)
        return;
    VEC_EACH (image, &set->images)
        image_release(*image);
    kernel_names_free(set->kernel);
    folder_index_free(set->folders);
    VEC_FREE(&set->modules);
    VEC_FREE(&set->running_jit);
    VEC_FREE(&set->images);
    map_free(&set->index);
    arena_free(&set->memory);
    free(set);
}

uint32_t image_set_count(const struct image_set *set)
{
    return set->images.count;
}

struct image *image_set_get(const struct image_set *set, uint32_t id)
{
    return id && id <= set->images.count ? set->images.items[id - 1] : NULL;
}

int image_set_open(const struct image_set *set, uint32_t pid, const char *path)
{
    const struct live_system *live = set->search.live;
    int fd = -1;
    if (live)
        return live->open_path(live->context, pid, path);
    return file_open(path, &fd, NULL) == STATUS_OK ? fd : -1;
}

void image_set_read_live(const struct image_set *set, const char *path, struct buffer *content)
{
    const int fd = set->search.live ? image_set_open(set, 0, path) : -1;
    if (fd < 0)
        return;
    file_read_fd(fd, path, MIB, content, NULL);
    close(fd);
}

static uint64_t key_of(const struct image_identity *identity)
{
    return hash_pair(hash_bytes(bytes_of_string(identity->path)),
                     (uint64_t)identity->pid << 8 | identity->kind);
}

static bool has_same_name(const struct image_identity *a, const struct image_identity *b)
{
    return a->kind == b->kind && a->pid == b->pid && strcmp(a->path, b->path) == 0;
}

static bool is_same_image(const struct image_identity *a, const struct image_identity *b)
{
    return has_same_name(a, b) && build_id_equal(&a->build_id, &b->build_id) &&
           a->load_address == b->load_address &&
           (a->build_id.size || (a->variant == b->variant && a->arch == b->arch));
}

static struct image *add_image(struct image_set *set, const struct image_identity *identity)
{
    struct image *image = arena_alloc(&set->memory, sizeof *image);
    struct image_state *state = arena_alloc(&set->memory, sizeof *state);
    const char *path = arena_copy(&set->memory, bytes_of_string(identity->path));
    if (!image || !state || !path || !VEC_RESERVE(&set->images, 1) ||
        !map_add(&set->index, key_of(identity), set->images.count + 1))
        return NULL;
    *image = (struct image){.id = set->images.count + 1, .identity = *identity, .state = state};
    image->identity.path = path;
    image->identity.build_id.size = MIN_OF(identity->build_id.size, sizeof identity->build_id.bytes);
    if (identity->kind == IMAGE_KERNEL)
        set->latest_kernel = image;
    state->set = set;
    state->given = image->identity;
    set->images.items[set->images.count++] = image;
    return image;
}

struct image *image_set_intern(struct image_set *set, const struct image_identity *identity)
{
    struct map_probe probe = map_probe(&set->index, key_of(identity));
    for (struct image *image; (image = image_set_get(set, map_next(&set->index, &probe)));)
        if (is_same_image(&image->state->given, identity) || is_same_image(&image->identity, identity))
            return image;
    return add_image(set, identity);
}

/* A file that was out of reach, as when its container was gone, may be in reach through the next process. */
static bool deserves_fresh_start(const struct image *image, const struct mapped_file *mapped)
{
    const struct image_state *state = image->state;
    return state->set->search.live && state->file_searched && !state->file &&
           mapped->pid != state->witnesses[1].pid && image->identity.variant < MAX_FRESH_STARTS;
}

static bool is_image_of(const struct image *image, const struct image_identity *identity,
                        const struct mapped_file *mapped)
{
    const struct image_state *state = image->state;
    if (state->is_retired || (identity->kind == IMAGE_VDSO && state->given.arch != identity->arch))
        return false;
    if (identity->kind != IMAGE_FILE)
        return true;
    if (image_has_changed(image) || deserves_fresh_start(image, mapped))
        return false;
    if (identity->build_id.size || (!mapped->inode && state->given.build_id.size))
        return !identity->build_id.size || build_id_equal(&identity->build_id, &image->identity.build_id);
    return state->witnesses[0].inode == mapped->inode && state->witnesses[0].device == mapped->device;
}

/* Finds the image that a mapping shows, or else sets the variant that a new one gets. */
static struct image *find_mapped(struct image_set *set, struct image_identity *identity,
                                 const struct mapped_file *mapped)
{
    struct map_probe probe = map_probe(&set->index, key_of(identity));
    for (struct image *image; (image = image_set_get(set, map_next(&set->index, &probe)));) {
        if (!has_same_name(&image->identity, identity))
            continue;
        if (is_image_of(image, identity, mapped))
            return image;
        identity->variant = MAX_OF(identity->variant, image->identity.variant + 1);
    }
    return NULL;
}

void image_set_remember_pid(struct image_set *set, uint32_t pid)
{
    size_t place = 0;
    while (place + 1 < COUNT_OF(set->recent_pids) && set->recent_pids[place] != pid)
        place++;
    memmove(&set->recent_pids[1], &set->recent_pids[0], place * sizeof pid);
    set->recent_pids[0] = pid;
}

static struct image *intern_mapped(struct image_set *set, struct image_identity identity,
                                   const struct mapped_file *mapped)
{
    struct image *image = find_mapped(set, &identity, mapped);
    if (!image && !(image = add_image(set, &identity)))
        return NULL;
    struct mapped_file *witnesses = image->state->witnesses;
    witnesses[1] = *mapped;
    witnesses[1].path = image->identity.path;
    if (!witnesses[0].path)
        witnesses[0] = witnesses[1];
    return image;
}

struct image *image_set_jit_image(struct image_set *set, uint32_t pid, enum arch_id arch)
{
    const struct image_identity identity = {.kind = IMAGE_JIT, .path = JIT_PATH, .arch = arch, .pid = pid};
    return intern_mapped(set, identity, &(struct mapped_file){.pid = pid});
}

void image_set_forget_process(struct image_set *set, uint32_t pid)
{
    struct image_identity identity = {.kind = IMAGE_JIT, .path = JIT_PATH, .pid = pid};
    struct image *image = find_mapped(set, &identity, &(struct mapped_file){0});
    if (image)
        image->state->is_retired = true;
}

struct image *image_set_inherit(struct image_set *set, struct image *image, uint32_t child_pid)
{
    if (image->identity.kind != IMAGE_JIT || image->identity.pid == child_pid)
        return image;
    struct image *child = image_set_jit_image(set, child_pid, image->identity.arch);
    return child && jit_inherit(child, image) ? child : NULL;
}

static bool starts_with_any(const char *path, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (text_starts_with(path, *prefixes))
            return true;
    return false;
}

static bool is_kernel_supplied(const char *path)
{
    static const char *const names[] = {"[vdso", "[sigpage]", "[vectors]", "[vsyscall]", "[uprobes]", NULL};
    return starts_with_any(path, names);
}

static bool is_anonymous(const char *path)
{
    static const char *const names[] = {"//anon",
                                        "/dev/zero",
                                        "/dev/ashmem",
                                        "/anon_hugepage",
                                        "/SYSV",
                                        "[anon",
                                        "[heap]",
                                        "[stack",
                                        "/memfd:jit-",
                                        "[JIT ",
                                        "[jit]",
                                        "anon_inode:",
                                        "/memfd:doublemapper",
                                        NULL};
    return !*path || starts_with_any(path, names);
}

static bool is_archive(const char *path)
{
    return text_ends_with(path, ".apk") || text_ends_with(path, ".zip") || text_ends_with(path, ".jar");
}

static void copy_from_process(struct image *image, const struct mapped_file *mapped)
{
    const struct live_system *live = image->state->set->search.live;
    const uint64_t size = mapped->end - mapped->start;
    uint8_t *copy = live && !image->content.size && size <= MAX_SPECIAL_MAPPING ? malloc(size) : NULL;
    if (copy && live->read_memory(live->context, mapped->pid, mapped->start, copy, size) == size)
        image_supply_content(image, (struct bytes){copy, size});
    free(copy);
}

static struct image *map_kernel_supplied(struct image_set *set, const struct mapped_file *mapped)
{
    struct image_identity identity = {
        .kind = IMAGE_VDSO, .path = mapped->path, .build_id = mapped->build_id, .arch = mapped->arch};
    const struct arch *arch = arch_by_id(mapped->arch);
    const bool is_compat = arch->word_size == 8 && mapped->end <= BIT(32);
    if (is_compat)
        identity.arch = arch->compat;
    struct image *image = intern_mapped(set, identity, mapped);
    if (image)
        copy_from_process(image, mapped);
    return image;
}

static struct image *map_archive_member(struct image *archive, const struct mapped_file *mapped,
                                        uint64_t *offset)
{
    struct zip_member member;
    if (!zip_find_at(search_archive(archive), mapped->offset, &member))
        return archive;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s!/%.*s", archive->identity.path, (int)member.name.size, member.name.data);
    *offset = mapped->offset - member.offset;
    return intern_mapped(archive->state->set, (struct image_identity){.path = path, .arch = mapped->arch},
                         mapped);
}

static struct image *map_file(struct image_set *set, const struct mapped_file *mapped, uint64_t *offset)
{
    char path[PATH_MAX];
    const bool is_deleted = text_ends_with(mapped->path, DELETED_SUFFIX);
    const int length = strlen(mapped->path) - (is_deleted ? strlen(DELETED_SUFFIX) : 0);
    snprintf(path, sizeof path, "%.*s", length, mapped->path);
    const struct image_identity identity = {.path = path, .build_id = mapped->build_id, .arch = mapped->arch};
    struct image *image = intern_mapped(set, identity, mapped);
    if (image && is_archive(path))
        return map_archive_member(image, mapped, offset);
    /* A file without a name can be reached only while its process lives. */
    if (image && is_deleted && set->search.live) {
        image->state->is_deleted = true;
        image_find_file(image);
    }
    return image && jit_notice_mapping(image, mapped) ? image : NULL;
}

struct image *image_set_map(struct image_set *set, const struct mapped_file *mapped, uint64_t *offset)
{
    *offset = mapped->offset;
    image_set_remember_pid(set, mapped->pid);
    if (is_kernel_supplied(mapped->path)) {
        *offset = 0;
        return map_kernel_supplied(set, mapped);
    }
    if (!is_anonymous(mapped->path)) {
        struct image *image = map_file(set, mapped, offset);
        if (!image || !text_starts_with(mapped->path, "/memfd:") || image->identity.build_id.size ||
            image_find_file(image))
            return image;
    }
    *offset = mapped->start;
    return image_set_jit_image(set, mapped->pid, mapped->arch);
}
