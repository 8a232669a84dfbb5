/* What is known of a process's mappings after records were lost.
 *
 * A recorder reads them again at the process's next sample. It lags behind the kernel, so the reading shows a
 * later time than the records that are still to come. Where the two disagree, neither can be believed until
 * the records have caught up with the reading. */
#include "decode/machine/machine_state.h"

#include <inttypes.h>

/* A record names a file by its build ID and /proc by its inode, so one file may be two images. */
static bool is_same_file(struct image *a, struct image *b)
{
    if (a == b || strcmp(a->identity.path, b->identity.path) != 0)
        return a == b;
    image_find_file(b);
    return a->identity.build_id.size && build_id_equal(&a->identity.build_id, &b->identity.build_id);
}

bool doubt_note_mapping(struct process *process, struct mapping *mapping, uint64_t time)
{
    struct mapping_doubt *doubt = &process->doubt;
    if (time >= doubt->read_at)
        return true;
    if (doubt->confirmed && !address_space_map(doubt->confirmed, mapping))
        return false;
    const struct mapping *old = address_space_find(&process->space, mapping->start);
    if (old && is_same_file(old->image, mapping->image))
        mapping->image = old->image;
    return !address_space_would_replace(&process->space, mapping) ||
           address_space_map(&doubt->contested, mapping);
}

/* The name may have changed unseen too, unless a record has changed it since the reading. */
static void end_contest(struct machine *machine, struct process *process)
{
    struct mapping_doubt *doubt = &process->doubt;
    struct task *main_thread = tasks_find(&machine->tasks, process->pid);
    if (main_thread && *doubt->new_name && strcmp(main_thread->name, doubt->new_name) != 0 &&
        strncmp(main_thread->name, doubt->old_name, KERNEL_NAME_SIZE - 1) == 0) {
        process->has_own_name = false;
        task_rename(main_thread, bytes_of_string(doubt->new_name));
    }
    address_space_free(&doubt->contested);
    *doubt = (struct mapping_doubt){.known_losses = doubt->known_losses};
}

/* Other code may have come and gone where the reading shows none. False when memory runs out. */
static bool contest_unconfirmed(struct process *process, const struct address_space *confirmed)
{
    VEC_EACH (mapping, &process->space.mappings)
        if (!address_space_find(confirmed, mapping->start) &&
            !address_space_map(&process->doubt.contested, mapping))
            return false;
    return true;
}

static enum status read_again(struct machine *machine, struct process *process, struct error *error)
{
    const struct machine_hooks *hooks = &machine->config.hooks;
    struct mapping_doubt *doubt = &process->doubt;
    struct process_reading reading = {0};
    struct address_space confirmed = {0};
    doubt->read_at = UINT64_MAX;
    doubt->confirmed = &confirmed;
    enum status status = hooks->refresh_process(hooks->context, process->pid, &reading, error);
    doubt->confirmed = NULL;
    doubt->is_beyond_reach = !confirmed.mappings.count;
    doubt->read_at = doubt->is_beyond_reach ? 0 : reading.time;
    if (!doubt->is_beyond_reach && !contest_unconfirmed(process, &confirmed))
        status = FAIL_NO_MEMORY(error);
    address_space_free(&confirmed);
    if (status != STATUS_OK || doubt->is_beyond_reach)
        return status;
    const struct task *main_thread = tasks_find(&machine->tasks, process->pid);
    if (main_thread)
        memcpy(doubt->old_name, main_thread->name, KERNEL_NAME_SIZE - 1);
    memcpy(doubt->new_name, reading.name, KERNEL_NAME_SIZE - 1);
    doubt->known_losses = machine->losses;
    return STATUS_OK;
}

enum status doubt_before_sample(struct machine *machine, struct process *process, uint64_t time,
                                struct error *error)
{
    struct mapping_doubt *doubt = &process->doubt;
    if (time < doubt->read_at)
        return STATUS_OK;
    if (doubt->read_at)
        end_contest(machine, process);
    const bool can_read = machine->config.hooks.refresh_process && !doubt->is_beyond_reach;
    return can_read && doubt_is_open(machine, process) ? read_again(machine, process, error) : STATUS_OK;
}

void doubt_end(const struct machine *machine, struct process *process)
{
    address_space_free(&process->doubt.contested);
    process->doubt = (struct mapping_doubt){.known_losses = machine->losses};
}

void doubt_inherit(struct process *child, const struct process *parent)
{
    child->doubt.known_losses = parent->doubt.contested.mappings.count ? 0 : parent->doubt.known_losses;
}

void doubt_cut_stack(const struct process *process, struct unwind_result *result, struct unwound_frame *leaf)
{
    for (size_t i = 0; i < result->count; i++) {
        const struct unwound_frame *frame = &result->frames[i];
        if (!address_space_find(&process->doubt.contested, frame->address - frame->is_return))
            continue;
        *leaf = (struct unwound_frame){.address = frame->address};
        *result = (struct unwind_result){i ? result->frames : leaf, i ? i : 1, .cut = CUT_LOST_MAPPINGS};
        return;
    }
}

void doubt_report(const struct machine *machine)
{
    if (machine->doubtful_samples)
        notify(image_set_search(machine->config.catalog->images)->notifier,
               "%" PRIu64
               " samples follow lost records, and their processes' mappings could not be read again: "
               "code that was loaded during a loss has wrong names or none; record with a larger -m",
               machine->doubtful_samples);
}
