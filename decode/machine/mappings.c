/* Entering mappings, the kernel's and the processes', under their images. */
#include "base/parse.h"
#include "decode/elf/elf_file.h"
#include "decode/machine/machine_state.h"

enum {
    SMALLEST_PAGE = 4096
};

static enum status announce(struct machine *machine, const struct mapping *mapping, struct task *task,
                            uint64_t time, struct error *error)
{
    if (!machine->config.emit_mappings)
        return STATUS_OK;
    const struct event event = {EVENT_MAP,
                                .map = {mapping->start, mapping->end, mapping->offset, mapping->image->id}};
    return machine_emit_in(machine, task, &(struct record_origin){.cpu = NO_CPU, .time = time}, event, error);
}

static struct mapped_file completed(const struct machine *machine, const struct mapped_file *mapped)
{
    struct mapped_file file = *mapped;
    if (file.arch == ARCH_UNKNOWN)
        file.arch = machine->config.kernel->id;
    if (machine->config.hooks.complete_mapping)
        machine->config.hooks.complete_mapping(machine->config.hooks.context, &file);
    return file;
}

enum status machine_map_image(struct machine *machine, uint32_t pid, const struct mapping *mapping,
                              uint64_t time, struct error *error)
{
    struct task *task = tasks_get(&machine->tasks, pid, pid);
    struct mapping entered = *mapping;
    if (!task || !entered.image || !doubt_note_mapping(task->process, &entered, time) ||
        !address_space_map(&task->process->space, &entered))
        return FAIL_NO_MEMORY(error);
    if (entered.image->identity.kind == IMAGE_JIT)
        entered.image->process_started_at = task->process->started_at;
    return announce(machine, &entered, task, time, error);
}

/* A program's own code is never unmapped, so memory that takes its place is a copy of it, as on huge pages.
 */
static bool covers_program(struct machine *machine, const struct mapped_file *mapped)
{
    const struct task *task = tasks_get(&machine->tasks, mapped->pid, mapped->pid);
    const struct mapping *old =
        task ? address_space_find(&task->process->space, mapped->start + (mapped->end - mapped->start) / 2)
             : NULL;
    const struct elf_file *file =
        old && old->image->identity.kind == IMAGE_FILE ? image_find_file(old->image) : NULL;
    return file && file->is_program;
}

enum status machine_map(struct machine *machine, const struct mapped_file *mapped, uint64_t time,
                        struct error *error)
{
    const struct mapped_file file = completed(machine, mapped);
    struct mapping mapping = {.start = file.start, .end = file.end};
    machine_use_time(machine, time);
    mapping.image = image_set_map(machine->config.catalog->images, &file, &mapping.offset);
    if (mapping.image && mapping.image->identity.kind == IMAGE_JIT && covers_program(machine, &file))
        return STATUS_OK;
    return machine_map_image(machine, file.pid, &mapping, time, error);
}

enum status machine_map_kernel(struct machine *machine, const struct mapped_file *mapped, struct error *error)
{
    const struct mapped_file file = completed(machine, mapped);
    const bool is_core = text_starts_with(file.path, "[kernel");
    const struct image_identity identity = {
        .kind = is_core ? IMAGE_KERNEL : IMAGE_MODULE,
        .path = is_core ? KERNEL_PATH : file.path,
        .build_id = file.build_id,
        .arch = machine->config.kernel->id,
        .load_address = is_core ? file.offset : file.start,
    };
    const struct mapping mapping = {file.start, file.end, file.start,
                                    image_set_intern(machine->config.catalog->images, &identity)};
    memset(machine->kernel_steps, 0, sizeof machine->kernel_steps);
    /* The core kernel takes whatever no module does, and some recorders give it a range that covers them. */
    if (!mapping.image || (!is_core && !address_space_map(&machine->kernel_space, &mapping)))
        return FAIL_NO_MEMORY(error);
    if (is_core)
        machine->whole_kernel = mapping;
    return announce(machine, &mapping, NULL, 0, error);
}

const struct mapping *machine_kernel_mapping(struct machine *machine, uint64_t address)
{
    const struct mapping *module = address_space_find(&machine->kernel_space, address);
    if (module || machine->whole_kernel.image)
        return module ? module : &machine->whole_kernel;
    struct catalog *catalog = machine->config.catalog;
    struct mapping *found = &machine->whole_kernel;
    if (machine->config.hooks.refresh_process) {
        const uint64_t page = address - address % SMALLEST_PAGE;
        found = &machine->live_page;
        if (!found->image || found->start != page)
            *found = (struct mapping){page, page + SMALLEST_PAGE, page,
                                      image_set_kernel_image(catalog->images, address)};
    } else {
        found->image =
            image_set_intern(catalog->images, &(struct image_identity){.kind = IMAGE_KERNEL,
                                                                       .path = KERNEL_PATH,
                                                                       .arch = machine->config.kernel->id});
    }
    catalog->failed |= !found->image;
    return found;
}

bool machine_is_kernel_address(const struct machine *machine, uint64_t address)
{
    const uint64_t start = machine->whole_kernel.start;
    return address >> 63 || (start && address >= start) ||
           address_space_find(&machine->kernel_space, address);
}

size_t machine_unload_images(struct machine *machine, uint64_t now)
{
    struct image_set *images = machine->config.catalog->images;
    if (machine->config.emit_mappings)
        return 0;
    /* The kernel samples a thread for a moment after its exit, so its mappings last for one more round. */
    VEC_EACH (task, &machine->tasks.tasks) {
        struct process *process = (*task)->process;
        if (!(*task)->is_exit_old && process->marked_at != now) {
            process->marked_at = now;
            image_mark_used(image_set_find_jit(images, process->pid));
            VEC_EACH (mapping, &process->space.mappings)
                image_mark_used(mapping->image);
        }
        (*task)->is_exit_old = (*task)->has_exited;
    }
    VEC_EACH (task, &machine->tasks.tasks)
        if ((*task)->process->marked_at != now)
            address_space_free(&(*task)->process->space);
    return image_set_unload_unused(images, now);
}
