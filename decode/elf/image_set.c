/* Interning, and which image a mapping means. */
#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/kernel_names.h"
#include "decode/elf/search.h"
#include "decode/elf/zip.h"

#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

#define JIT_PATH "[jit]"
#define DELETED_SUFFIX " (deleted)"

enum {
    MAX_SPECIAL_MAPPING = 256 * 1024,
    MAX_FRESH_STARTS = 4,
    MAX_MOVED_TEXT_PROBES = 8 /* a program moves its text before it generates any code */
};

struct image_set *image_set_create(const struct image_search *search)
{
    struct image_set *set = calloc(1, sizeof *set);
    if (!set || !(set->kernel = kernel_names_create())) {
        free(set);
        return NULL;
    }
    if (search)
        set->search = *search;
    return set;
}

void image_set_destroy(struct image_set *set)
{
    if (!set)
        return;
    VEC_EACH (image, &set->images) {
        if (*image)
            image_release(*image);
        free(*image);
    }
    kernel_names_free(set->kernel);
    folder_index_free(&set->folders);
    VEC_FREE(&set->modules);
    VEC_FREE(&set->images);
    map_free(&set->index);
    map_free(&set->checked_sources);
    arena_free(&set->memory);
    free(set);
}

void image_set_use_origin(struct image_set *set, struct recording_origin origin)
{
    set->origin = origin;
}

void image_set_use_time(struct image_set *set, struct sample_time time)
{
    set->time = time;
}

struct sample_time image_set_time(const struct image_set *set)
{
    return set->time;
}

uint32_t image_set_count(const struct image_set *set)
{
    return set->images.count;
}

struct image *image_set_get(const struct image_set *set, uint32_t id)
{
    return id && id <= set->images.count ? set->images.items[id - 1] : NULL;
}

const struct image_search *image_set_search(const struct image_set *set)
{
    return &set->search;
}

int image_set_open(const struct image_set *set, uint32_t pid, const char *path)
{
    const struct live_system *live = set->search.live;
    int fd = -1;
    if (live)
        return live->open_path(pid, path);
    return file_open(path, &fd, NULL) == STATUS_OK ? fd : -1;
}

void image_set_read(const struct image_set *set, const char *path, struct buffer *content)
{
    const int fd = image_set_open(set, 0, path);
    if (fd < 0)
        return;
    file_read_fd(fd, path, MIB, content, NULL);
    close(fd);
}

uint64_t image_key(const struct image_identity *identity)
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
           (!a->text_offset || !b->text_offset || a->text_offset == b->text_offset) &&
           (a->build_id.size || (a->variant == b->variant && a->arch == b->arch));
}

static struct image *add_image(struct image_set *set, const struct image_identity *identity)
{
    const size_t path_size = strlen(identity->path) + 1;
    struct {
        struct image image;
        struct image_state state;
        char path[];
    } *made = calloc(1, sizeof *made + path_size);
    if (!made || !VEC_RESERVE(&set->images, 1) ||
        !map_add(&set->index, image_key(identity), set->images.count + 1)) {
        free(made);
        return NULL;
    }
    struct image *image = &made->image;
    *image =
        (struct image){.id = set->images.count + 1, .identity = *identity, .set = set, .state = &made->state};
    image->origin = set->origin;
    image->identity.path = memcpy(made->path, identity->path, path_size);
    image->identity.build_id.size = MIN_OF(identity->build_id.size, sizeof identity->build_id.bytes);
    if (identity->kind == IMAGE_KERNEL)
        set->latest_kernel = image;
    image->is_bytecode = identity->kind == IMAGE_SOURCE;
    EACH_RUNTIME (runtime, set)
        image->is_bytecode |= (*runtime)->is_bytecode && (*runtime)->is_bytecode(identity->path);
    made->state.given = image->identity;
    set->images.items[set->images.count++] = image;
    return image;
}

struct image *image_set_intern(struct image_set *set, const struct image_identity *identity)
{
    struct map_probe probe = map_probe(&set->index, image_key(identity));
    for (struct image *image; (image = image_set_get(set, map_next(&set->index, &probe)));)
        if (is_same_image(&image->state->given, identity) || is_same_image(&image->identity, identity))
            return image;
    return add_image(set, identity);
}

/* A file that was out of reach, as when its container was gone, may be in reach through the next process. */
static bool deserves_fresh_start(const struct image *image, const struct mapped_file *mapped)
{
    const struct image_state *state = image->state;
    return image->set->search.live && state->file_searched && !state->file &&
           mapped->pid != state->last_mapping.pid && state->predecessors < MAX_FRESH_STARTS;
}

static bool is_image_of(const struct image *image, const struct image_identity *identity,
                        const struct mapped_file *mapped)
{
    const struct image_state *state = image->state;
    if (identity->kind != IMAGE_FILE)
        return identity->kind != IMAGE_VDSO || state->given.arch == identity->arch;
    if (image_has_changed(image) || deserves_fresh_start(image, mapped))
        return false;
    if (identity->build_id.size || (!mapped->inode && state->given.build_id.size))
        return !identity->build_id.size || build_id_equal(&identity->build_id, &image->identity.build_id);
    return state->first_mapping.inode == mapped->inode && state->first_mapping.device == mapped->device;
}

/* Finds the image that a mapping shows, or else adds one with a new variant. */
static struct image *find_or_add(struct image_set *set, struct image_identity identity,
                                 const struct mapped_file *mapped)
{
    uint32_t predecessors = 0;
    identity.variant = set->first_variant;
    struct map_probe probe = map_probe(&set->index, image_key(&identity));
    for (struct image *image; (image = image_set_get(set, map_next(&set->index, &probe)));) {
        if (!has_same_name(&image->identity, &identity))
            continue;
        if (!image->state->is_retired && is_image_of(image, &identity, mapped))
            return image;
        predecessors += !image->state->is_retired;
        identity.variant = MAX_OF(identity.variant, image->identity.variant + 1);
    }
    struct image *added = add_image(set, &identity);
    if (added)
        added->state->predecessors = predecessors;
    return added;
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
    struct image *image = find_or_add(set, identity, mapped);
    if (!image)
        return NULL;
    struct image_state *state = image->state;
    state->last_mapping = *mapped;
    state->last_mapping.path = image->identity.path;
    if (!state->first_mapping.path)
        state->first_mapping = state->last_mapping;
    image_mark_used(image);
    return image;
}

struct image *image_set_jit_image(struct image_set *set, uint32_t pid, enum arch_id arch)
{
    const struct image_identity identity = {.kind = IMAGE_JIT, .path = JIT_PATH, .arch = arch, .pid = pid};
    return intern_mapped(set, identity, &(struct mapped_file){.pid = pid});
}

struct image *image_set_find_jit(const struct image_set *set, uint32_t pid)
{
    const struct image_identity identity = {.kind = IMAGE_JIT, .path = JIT_PATH, .pid = pid};
    struct map_probe probe = map_probe(&set->index, image_key(&identity));
    for (struct image *image; (image = image_set_get(set, map_next(&set->index, &probe)));)
        if (has_same_name(&image->identity, &identity) && !image->state->is_retired)
            return image;
    return NULL;
}

void image_set_forget_process(struct image_set *set, uint32_t pid)
{
    struct image *image = image_set_find_jit(set, pid);
    if (image)
        image->state->is_retired = true;
}

struct image *image_set_inherit(struct image_set *set, struct image *image, uint32_t child_pid)
{
    if (image->identity.kind != IMAGE_JIT || image->identity.pid == child_pid)
        return image;
    struct image *child = image_set_jit_image(set, child_pid, image->identity.arch);
    if (!child || child->parent)
        return child;
    child->parent = image;
    image_mark_used(image);
    EACH_RUNTIME (runtime, set)
        if ((*runtime)->notice_fork && !(*runtime)->notice_fork(child))
            return NULL;
    return child;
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

bool mapping_has_file(const char *path)
{
    return !is_anonymous(path) && *path == '/' && !text_ends_with(path, DELETED_SUFFIX);
}

static void copy_from_process(struct image *image, uint32_t pid, uint64_t start, uint64_t size)
{
    const struct live_system *live = image->set->search.live;
    uint8_t *copy = live && !image->content.size && size <= MAX_SPECIAL_MAPPING ? malloc(size) : NULL;
    if (copy && live->read_memory(pid, start, copy, size) == size)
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
        identity.arch = arch->compat->id;
    struct image *image = intern_mapped(set, identity, mapped);
    if (!image)
        return NULL;
    copy_from_process(image, mapped->pid, mapped->start, mapped->end - mapped->start);
    /* A process may be gone before its vDSO can be read, but it is the same as ours. */
    if (image->identity.arch == arch_host()->id && strcmp(mapped->path, "[vdso]") == 0)
        copy_from_process(image, getpid(), getauxval(AT_SYSINFO_EHDR), mapped->end - mapped->start);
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
    return intern_mapped(archive->set, (struct image_identity){.path = path, .arch = mapped->arch}, mapped);
}

static struct image *map_file(struct image_set *set, const struct mapped_file *mapped, uint64_t *offset)
{
    char path[PATH_MAX];
    const bool is_deleted = text_ends_with(mapped->path, DELETED_SUFFIX);
    const int length = strlen(mapped->path) - (is_deleted ? strlen(DELETED_SUFFIX) : 0);
    snprintf(path, sizeof path, "%.*s", length, mapped->path);
    const struct image_identity identity = {.path = path, .build_id = mapped->build_id, .arch = mapped->arch};
    struct image *image = intern_mapped(set, identity, mapped);
    if (!image)
        return NULL;
    if (mapped->is_data)
        return image;
    if (text_ends_with(path, ".apk") || text_ends_with(path, ".zip") || text_ends_with(path, ".jar"))
        return map_archive_member(image, mapped, offset);
    /* A file without a name can be reached only while its process lives. */
    if (is_deleted && set->search.live) {
        image->state->is_deleted = true;
        image_find_file(image);
    }
    EACH_RUNTIME (runtime, set)
        if ((*runtime)->notice_mapping && !(*runtime)->notice_mapping(image, mapped))
            return NULL;
    return image;
}

/* Gives `jit`, unless the code turns out to be a file's. */
static struct image *map_moved_text(struct image *jit, const struct mapped_file *mapped, uint64_t *offset)
{
    struct image_set *set = jit->set;
    struct mapped_file moved = *mapped;
    char path[PATH_MAX];
    if (!set->search.live || jit->state->moved_text_probes == MAX_MOVED_TEXT_PROBES ||
        text_starts_with(mapped->path, "/memfd:jit-"))
        return jit;
    jit->state->moved_text_probes++;
    const enum text_origin origin = moved_text_find(set->search.live, &moved, path);
    if (origin == TEXT_GENERATED)
        return jit;
    *offset = moved.offset;
    struct image *image = map_file(set, &moved, offset);
    if (image && !image->state->file)
        image->state->is_only_in_memory = origin == TEXT_UNPACKED;
    return image;
}

static struct image *map_bytecode(struct image_set *set, const struct mapped_file *mapped, uint64_t *offset)
{
    struct mapped_file file = *mapped;
    char path[PATH_MAX];
    EACH_RUNTIME (runtime, set)
        if ((*runtime)->find_extracted && (*runtime)->find_extracted(mapped->path, path, sizeof path))
            file = (struct mapped_file){path,        mapped->pid,          mapped->start,
                                        mapped->end, .arch = mapped->arch, .is_data = true};
    *offset = file.offset;
    struct image *image = map_file(set, &file, offset);
    if (image)
        image->is_bytecode = true;
    return image;
}

struct image *image_set_map(struct image_set *set, const struct mapped_file *mapped, uint64_t *offset)
{
    *offset = mapped->offset;
    image_set_remember_pid(set, mapped->pid);
    if (mapped->is_data)
        return map_bytecode(set, mapped, offset);
    if (is_kernel_supplied(mapped->path)) {
        *offset = 0;
        return map_kernel_supplied(set, mapped);
    }
    if (!is_anonymous(mapped->path)) {
        struct image *image = map_file(set, mapped, offset);
        const bool may_be_memory =
            text_starts_with(mapped->path, "/memfd:") || strstr(mapped->path, "/libhugetlbfs.tmp");
        if (!image || !may_be_memory || image->identity.build_id.size || image_find_file(image))
            return image;
    }
    *offset = mapped->start;
    struct image *jit = image_set_jit_image(set, mapped->pid, mapped->arch);
    return jit ? map_moved_text(jit, mapped, offset) : NULL;
}
