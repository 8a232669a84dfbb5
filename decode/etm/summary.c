#include "decode/etm/summary.h"

#include "base/buffer.h"

#include <inttypes.h>

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void tell_bytes(const struct etm_totals *totals, const struct notifier *notifier)
{
    static const char *const reasons[BYTE_CLASS_COUNT] = {
        [BYTES_BEFORE_SYNC] = "before the first sync point",
        [BYTES_DAMAGED] = "from damage to the next sync point",
        [BYTES_OVERFLOW] = "from an overflow to the next sync point",
        [BYTES_CUT] = "in a packet that the buffer's end cut",
        [BYTES_UNSUPPORTED] = "in other protocols",
        [BYTES_NO_UNIT] = "with the ID of no known trace unit",
    };
    struct buffer why = {0};
    uint64_t skipped = 0;
    for (size_t class = 0; class < BYTE_CLASS_COUNT; class ++) {
        if (!reasons[class] || !totals->bytes[class])
            continue;
        buffer_printf(&why, "%s%" PRIu64 " %s", skipped ? ", " : ": ", totals->bytes[class], reasons[class]);
        skipped += totals->bytes[class];
    }
    notify(notifier,
           "decoded %" PRIu64 " bytes of trace, with %" PRIu64 " of framing, and skipped %" PRIu64 "%s",
           totals->bytes[BYTES_DECODED], totals->bytes[BYTES_FRAMING], skipped, buffer_string(&why));
    buffer_free(&why);
}

static const char *remedy_for(const struct image *image)
{
    if (strcmp(image->identity.path, ETM_PROBE_PAGE) == 0)
        return "each is one instruction, which a probe or a trigger ran from there";
    if (strcmp(image->identity.path, ETM_GUEST_IMAGE) == 0)
        return "that is a virtual machine's kernel, which only a recording inside it can follow";
    switch (image->identity.kind) {
    case IMAGE_KERNEL:
        return "supply its vmlinux with --debug-dir DIR, or a copy of /proc/kcore with --kcore FILE";
    case IMAGE_JIT:
        return "code that no file holds cannot be followed";
    default:
        return "supply that file with --symfs DIR or --debug-dir DIR";
    }
}

static void describe_gap(struct buffer *out, const struct etm_gap *gap, struct image *image, bool is_folder)
{
    if (!image) {
        buffer_printf(out, "where nothing is known to be mapped, from 0x%" PRIx64 " up; %s",
                      gap->lowest.address,
                      is_folder ? "add a [dump] section for that code"
                                : "record with context IDs, and as root for the kernel");
        return;
    }
    char id[BUILD_ID_TEXT_SIZE];
    buffer_printf(out, "in %s", image->identity.path);
    if (image->identity.build_id.size)
        buffer_printf(out, " (build ID %s)", build_id_format(&image->identity.build_id, id));
    const char *refused = is_folder ? NULL : image_files(image).refused;
    if (gap->cause != GAP_NO_CODE)
        buffer_printf(out, ", whose code at 0x%" PRIx64 " is not what ran", gap->lowest.address);
    else if (refused)
        buffer_printf(out, ", as %s is another build", refused);
    else
        buffer_printf(out, ", whose code is missing");
    buffer_printf(out, "; %s", is_folder ? "supply the right dump under that name" : remedy_for(image));
}

static void tell_gaps(const struct etm_recording *recording, const struct etm_totals *totals, bool is_folder,
                      const struct notifier *notifier)
{
    struct buffer text = {0};
    for (const struct etm_gap *gap = totals->gaps; gap < totals->gaps + totals->gap_count; gap++) {
        text.size = 0;
        describe_gap(&text, gap, image_set_get(recording->history.catalog->images, gap->lowest.image),
                     is_folder);
        notify(notifier, "%" PRIu64 " %s%s %s", gap->count,
               gap->cause == GAP_ACCEPTED_MISMATCH ? "doubtful range" : "gap", plural(gap->count),
               buffer_string(&text));
    }
    buffer_free(&text);
    if (totals->other_gaps)
        notify(notifier, "%" PRIu64 " more gap%s in other files", totals->other_gaps,
               plural(totals->other_gaps));
    if (totals->skipped_atoms)
        notify(notifier, "%" PRIu64 " traced branch%s could not be placed in the code", totals->skipped_atoms,
               totals->skipped_atoms == 1 ? "" : "es");
}

void etm_summarise(const struct etm_recording *recording, const struct etm_totals *totals, bool is_folder,
                   const struct notifier *notifier)
{
    VEC_EACH (unit, &recording->units.all)
        if (unit->was_met)
            notify(notifier, "%s gives %s trace, which is unsupported; eprof decodes ETMv4 and ETE",
                   unit->name, unit->other_protocol);
    tell_gaps(recording, totals, is_folder, notifier);
    if (totals->pathless_instructions)
        notify(notifier, "Q elements count %" PRIu64 " more instructions without giving their path",
               totals->pathless_instructions);
    if (totals->overflows)
        notify(notifier,
               "the trace unit overflowed %" PRIu64
               " time%s; trace less, with a filter or without cycle counts",
               totals->overflows, plural(totals->overflows));
    if (recording->had_to_guess)
        notify(notifier, "code was replaced while it was traced, at a point that had to be estimated; record "
                         "with timestamps");
    tell_bytes(totals, notifier);
}
