#include "decode/elf/search.h"

#include "base/clock.h"
#include "base/compression.h"
#include "base/file.h"
#include "decode/elf/zip.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>
#include <zlib.h>

/* On these, stat gives another device than the kernel reports for a mapping. overlayfs may also put a
 * layer's number in the inode's upper bits. */
static bool disguises_its_device(int fd)
{
    enum {
        OVERLAYFS = 0x794c7630,
        FUSE = 0x65735546,
        ECRYPTFS = 0xf15f,
        SDCARDFS = 0x5dca2df5,
        INCFS = 0x5346434e,
    };
    const uint32_t btrfs = 0x9123683e;
    const uint32_t bcachefs = 0xca451a4e;
    struct statfs info;
    const uint32_t type = fstatfs(fd, &info) == 0 ? info.f_type : 0;
    return type == OVERLAYFS || type == FUSE || type == ECRYPTFS || type == SDCARDFS || type == INCFS ||
           type == btrfs || type == bcachefs;
}

bool mapped_file_is(const struct mapped_file *mapped, int fd)
{
    struct stat info;
    if (fstat(fd, &info) != 0 || !S_ISREG(info.st_mode))
        return false;
    if (!mapped->inode || (info.st_ino == mapped->inode && info.st_dev == mapped->device))
        return true;
    return (uint32_t)info.st_ino == (uint32_t)mapped->inode && disguises_its_device(fd);
}

void found_file_free(struct found_file *found)
{
    if (!found)
        return;
    elf_file_free(&found->elf);
    file_unmap(found->mapping);
    buffer_free(&found->expanded);
    free(found);
}

static bool has_what_file_lacks(const struct image *image, const struct elf_file *copy)
{
    static const enum section_name useful[MAX_COPIES] = {SECTION_SYMTAB, SECTION_DEBUG_LINE,
                                                         SECTION_DEBUG_FRAME, SECTION_EH_FRAME};
    const struct elf_file *file = image->state->file ? &image->state->file->elf : NULL;
    for (size_t i = 0; i < COUNT_OF(useful); i++)
        if (has_section(copy, useful[i]) && !has_section(file, useful[i]))
            return true;
    return false;
}

static bool fits_the_cpu(const struct search *search, const struct elf_file *file)
{
    const struct arch *arch = arch_by_id(search->image->identity.arch);
    return arch->id == ARCH_UNKNOWN || file->arch == arch || file->arch == arch->compat;
}

/* Stripping leaves the segments where they were. */
static bool has_same_layout(const struct elf_file *a, const struct elf_file *b)
{
    if (a->entry != b->entry || a->segments.count != b->segments.count || b->build_id.size)
        return false;
    for (size_t i = 0; i < a->segments.count; i++)
        if (a->segments.items[i].address != b->segments.items[i].address ||
            a->segments.items[i].memory_size != b->segments.items[i].memory_size)
            return false;
    return true;
}

static struct found_file *found_file_create(const char *path)
{
    struct found_file *found = calloc(1, sizeof *found + strlen(path) + 1);
    if (found)
        memcpy(found->path, path, strlen(path) + 1);
    return found;
}

static void note_refused(struct search *search, const struct found_file *candidate)
{
    if (search->refused)
        return;
    search->refused = arena_copy(&search->image->set->memory, bytes_of_string(candidate->path));
    search->refused_id = candidate->elf.build_id;
}

/* A debug file has no code to compare, and a perf.data has no fingerprint. */
static bool is_right_namesake(struct search *search, struct found_file *candidate)
{
    const struct fingerprint wanted = search->image->identity.fingerprint;
    const struct fingerprint actual = wanted.layout ? fingerprint_of(&candidate->elf) : wanted;
    candidate->is_unproven = !wanted.code || !actual.code;
    if (actual.layout == wanted.layout && (candidate->is_unproven || actual.code == wanted.code))
        return true;
    note_refused(search, candidate);
    return false;
}

static bool is_right_file(struct search *search, struct found_file *candidate, enum evidence evidence)
{
    const struct elf_file *file = &candidate->elf;
    if (search->build_id.size) {
        const bool agrees = build_id_equal(&search->build_id, &file->build_id);
        if (!agrees && fits_the_cpu(search, file))
            note_refused(search, candidate);
        return agrees;
    }
    if (evidence == EVIDENCE_PROVEN)
        return true;
    if (!fits_the_cpu(search, file))
        return false;
    const struct found_file *original = search->image->state->file;
    if (!original)
        return evidence == EVIDENCE_NAME && is_right_namesake(search, candidate);
    const bool is_alike = has_same_layout(&original->elf, file);
    if (search->link && (is_alike || (file->text.size && file->text.size == original->elf.text.size)) &&
        crc32_z(0, file->bytes.data, file->bytes.size) == search->link_crc)
        return true;
    return is_alike && evidence == EVIDENCE_NAME && (file->has_code || !search->link) &&
           is_right_namesake(search, candidate);
}

/* Takes the file out of its archive, and expands it. */
static bool open_content(const struct search *search, struct found_file *candidate)
{
    struct zip_member member = {.content = candidate->mapping};
    if (search->member && !zip_find_named(candidate->mapping, search->member, &member))
        member = (struct zip_member){.content = candidate->mapping};
    const enum compression method = member.is_deflated ? COMPRESSION_DEFLATE : compression_of(member.content);
    const bool is_open = !method || decompress(member.content, method, MAX_EXPANDED_SECTION,
                                               &candidate->expanded) == STATUS_OK;
    candidate->content = method ? buffer_bytes(&candidate->expanded) : member.content;
    return is_open;
}

static bool is_wanted(struct search *search, struct found_file *candidate, enum evidence evidence)
{
    struct zip_member member;
    if (search->goal == GOAL_ARCHIVE)
        return evidence != EVIDENCE_NONE &&
               zip_find_at(candidate->mapping, search->image->state->last_mapping.offset, &member);
    if (search->goal == GOAL_BYTECODE) {
        candidate->is_unproven = evidence == EVIDENCE_NAME;
        return evidence != EVIDENCE_NONE && open_content(search, candidate);
    }
    if (!open_content(search, candidate) || !elf_file_parse(&candidate->elf, candidate->content) ||
        !is_right_file(search, candidate, evidence))
        return false;
    if (search->goal != GOAL_DEBUG_FILE)
        return candidate->elf.has_code || search->goal == GOAL_SUPPLEMENT;
    search->saw_useful_copy |= has_what_file_lacks(search->image, &candidate->elf);
    return has_section(&candidate->elf, search->wanted);
}

/* Takes over the mapping. */
static bool offer_mapping(struct search *search, struct bytes mapping, const char *path,
                          const struct stat *info, enum evidence evidence)
{
    struct found_file *candidate = found_file_create(path);
    if (!candidate) {
        file_unmap(mapping);
        return false;
    }
    candidate->mapping = mapping;
    candidate->modified_at = clock_nanoseconds(info->st_mtim);
    candidate->identity = file_identity_of(info);
    if (!is_wanted(search, candidate, evidence)) {
        found_file_free(candidate);
        return false;
    }
    search->found = candidate;
    return true;
}

void search_note_unreadable(struct search *search, const char *path, int cause)
{
    if (search->unreadable)
        return;
    search->unreadable = arena_copy(&search->image->set->memory, bytes_of_string(path));
    search->unreadable_cause = cause;
}

/* A search for a debug file comes by the image's own file, and by the links to it in perf's cache. */
static bool is_known_to_lack_it(const struct search *search, const struct stat *info)
{
    const struct found_file *file = search->image->state->file;
    return search->goal == GOAL_DEBUG_FILE && !search->member && file &&
           file->identity == file_identity_of(info) && file->mapping.size == (uint64_t)info->st_size &&
           file->modified_at == clock_nanoseconds(info->st_mtim);
}

bool search_offer(struct search *search, int fd, const char *path, enum evidence evidence)
{
    if (fd < 0)
        return false;
    const struct mapped_file *mapped = &search->image->state->first_mapping;
    if (evidence == EVIDENCE_INODE)
        evidence = mapped_file_is(mapped, fd) ? EVIDENCE_PROVEN : EVIDENCE_NONE;
    else if (evidence == EVIDENCE_NAME && !search->image->identity.fingerprint.layout &&
             image_is_recorded_file(search->image, mapped, fd))
        evidence = EVIDENCE_PROVEN;
    struct stat info = {0};
    if (fstat(fd, &info) == 0 && is_known_to_lack_it(search, &info)) {
        close(fd);
        return false;
    }
    struct bytes mapping;
    const enum status status = file_map_fd(fd, path, &mapping, NULL);
    if (status != STATUS_OK)
        search_note_unreadable(search, path, status == STATUS_LIMIT ? EFBIG : errno);
    close(fd);
    return status == STATUS_OK && offer_mapping(search, mapping, path, &info, evidence);
}

bool search_offer_memory(struct search *search)
{
    const struct image_state *state = search->image->state;
    /* Another library may have taken the address since, unless the mapping is being reported right now. */
    if (search->goal != GOAL_FILE || search->member ||
        (!search->build_id.size && !state->is_deleted && !state->is_only_in_memory))
        return false;
    uint64_t bias = 0;
    const struct bytes copy = loaded_copy_make(search->image->set->search.live, &state->last_mapping, &bias);
    if (!offer_mapping(search, copy, "[memory]", &(struct stat){0}, EVIDENCE_PROVEN))
        return false;
    /* glibc's loader rewrites the dynamic segment with run-time addresses. */
    if (!search->found->elf.sections[SECTION_DYNSTR].bytes.size)
        elf_file_read_dynamic(&search->found->elf, bias);
    return true;
}

static void report_refusal(const struct search *search)
{
    struct image_state *state = search->image->state;
    char wanted[BUILD_ID_TEXT_SIZE];
    char actual[BUILD_ID_TEXT_SIZE];
    if (search->found || !search->refused || state->refused || state->copies[0])
        return;
    state->refused = search->refused;
    if (!search->build_id.size) {
        notify(
            search->image->set->search.notifier,
            "not using %s: its code is not that of the recorded %s; give the matching build with --debug-dir",
            search->refused, search->image->identity.path);
        return;
    }
    notify(search->image->set->search.notifier,
           "not using %s: its build ID is %s, but %s had %s; give the matching build with --debug-dir",
           search->refused,
           search->refused_id.size ? build_id_format(&search->refused_id, actual) : "missing",
           search->image->identity.path, build_id_format(&search->build_id, wanted));
}

static void report_unreadable(const struct search *search)
{
    struct image *image = search->image;
    if (search->found || !search->unreadable || image->is_unreadable)
        return;
    image->is_unreadable = true;
    const int cause = search->unreadable_cause;
    notify(image->set->search.notifier, "cannot read %s: %s; %s", search->unreadable, strerror(cause),
           cause == ENOMEM   ? "raise `ulimit -v`, or give a copy of it to a host with --symfs"
           : cause == EMFILE ? "raise `ulimit -n`"
                             : "give a readable copy of it with --symfs");
}

static void read_debug_link(struct search *search, const struct elf_file *file)
{
    struct cursor cursor = cursor_over(file->sections[SECTION_DEBUGLINK].bytes);
    const char *name = cursor_string(&cursor);
    cursor_skip(&cursor, -cursor.at % 4);
    search->link_crc = cursor_u32(&cursor);
    if (!cursor.failed && *name)
        search->link = file_base_name(name);
}

static struct found_file *run_search(struct image *image, enum search_goal goal, enum section_name wanted)
{
    struct search search = {.image = image,
                            .goal = goal,
                            .wanted = wanted,
                            .path = image->identity.path,
                            .build_id = image->identity.build_id};
    char archive[PATH_MAX];
    const char *separator = strstr(search.path, "!/");
    if (image->identity.kind == IMAGE_JIT || image->identity.kind == IMAGE_SOURCE || image->is_unloaded ||
        (image->is_bytecode && goal != GOAL_ARCHIVE && goal != GOAL_BYTECODE))
        return NULL;
    if (separator) {
        snprintf(archive, sizeof archive, "%.*s", (int)(separator - search.path), search.path);
        search.path = archive;
        search.member = separator + strlen("!/");
    }
    if (image->state->file)
        read_debug_link(&search, &image->state->file->elf);
    search_all_places(&search);
    image->state->has_no_more_copies |= goal == GOAL_DEBUG_FILE && !search.saw_useful_copy;
    report_refusal(&search);
    report_unreadable(&search);
    if (!image->state->file || !image->state->file->is_unproven)
        report_unproven(image, search.found);
    return search.found;
}

struct found_file *found_file_parse(const struct image *image, struct bytes content)
{
    struct found_file *found = found_file_create(image->identity.path);
    if (found && elf_file_parse(&found->elf, content))
        return found;
    free(found);
    return NULL;
}

/* A perf.data names the vDSO without holding it, and ours is the same if it has that build ID. */
static struct found_file *parse_own_vdso(struct image *image)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    if (!header || header->e_ident[EI_CLASS] != ELFCLASS64 || !image->identity.build_id.size)
        return NULL;
    const size_t size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
    struct found_file *found = found_file_parse(image, (struct bytes){header->e_ident, size});
    if (found && build_id_equal(&found->elf.build_id, &image->identity.build_id))
        return found;
    found_file_free(found);
    return NULL;
}

static struct found_file *find_file(struct image *image)
{
    if (image->content.size)
        return found_file_parse(image, image->content);
    struct found_file *own = image->identity.kind == IMAGE_VDSO ? parse_own_vdso(image) : NULL;
    return own ? own : run_search(image, GOAL_FILE, SECTION_COUNT);
}

/* The offset in the file, or in the one that a debug file came from, of the .text section; or 0. */
static uint64_t text_offset_of(const struct elf_file *file)
{
    VEC_EACH (segment, &file->segments)
        if (file->text.size && file->text.address - segment->address < segment->file_size)
            return file->text.address - segment->address + segment->offset;
    return 0;
}

/* A tool such as patchelf moves the code within the file, and keeps the build ID. */
static void align_with_device(struct found_file *found, const struct image_identity *identity)
{
    if (!found->elf.has_code)
        elf_file_restore_offsets(&found->elf, identity->code_offset);
    if (identity->text_offset && text_offset_of(&found->elf))
        found->offset_shift = identity->text_offset - text_offset_of(&found->elf);
}

static void complete_identity(struct image_identity *identity, const struct elf_file *file)
{
    if (file->build_id.size)
        identity->build_id = file->build_id;
    identity->arch = file->arch->id;
    if (identity->text_offset)
        return;
    identity->text_offset = text_offset_of(file);
    VEC_EACH (segment, &file->segments)
        if (segment->is_code) {
            identity->code_offset = segment->offset;
            break;
        }
}

const struct elf_file *image_find_file(struct image *image)
{
    struct image_state *state = image->state;
    if (!state->file_searched) {
        state->file_searched = true;
        state->file = find_file(image);
        if (state->file) {
            align_with_device(state->file, &image->identity);
            complete_identity(&image->identity, &state->file->elf);
        }
        if (state->file && !state->file->is_unproven && !image->identity.build_id.size &&
            !image->identity.fingerprint.layout)
            image->identity.fingerprint = fingerprint_of(&state->file->elf);
    }
    return state->file ? &state->file->elf : NULL;
}

const struct found_file *search_copy_with(struct image *image, enum section_name section)
{
    struct image_state *state = image->state;
    if (has_section(image_find_file(image), section))
        return state->file;
    size_t count = 0;
    for (; count < MAX_COPIES && state->copies[count]; count++)
        if (has_section(&state->copies[count]->elf, section))
            return state->copies[count];
    if (count == MAX_COPIES || state->has_no_more_copies || state->sections_searched & BIT(section))
        return NULL;
    state->sections_searched |= BIT(section);
    state->copies[count] = run_search(image, GOAL_DEBUG_FILE, section);
    if (state->copies[count])
        align_with_device(state->copies[count], &image->identity);
    return state->copies[count];
}

struct bytes search_archive(struct image *image)
{
    struct image_state *state = image->state;
    if (!state->archive)
        state->archive = run_search(image, GOAL_ARCHIVE, SECTION_COUNT);
    return state->archive ? state->archive->mapping : (struct bytes){0};
}

struct bytes image_bytecode(struct image *image)
{
    struct image_state *state = image->state;
    if (!state->archive && !state->archive_searched)
        state->archive = run_search(image, GOAL_BYTECODE, SECTION_COUNT);
    state->archive_searched = true;
    if (!state->archive)
        return (struct bytes){0};
    return state->archive->content.size ? state->archive->content : state->archive->mapping;
}

struct found_file *search_supplement(struct image *image, const char *path, const struct build_id *id)
{
    struct search search = {.image = image, .goal = GOAL_SUPPLEMENT, .path = path, .build_id = *id};
    if (id->size)
        search_all_places(&search);
    return search.found;
}
