/* `eprof etm packets`: one line a packet. */
#include "report/etm/etm.h"

#include <inttypes.h>

static const char *const kind_names[PACKET_KIND_COUNT] = {
    [PACKET_BAD] = "bad",
    [PACKET_UNSYNCED] = "unsynced",
    [PACKET_SYNC] = "sync",
    [PACKET_TRACE_INFO] = "trace-info",
    [PACKET_TRACE_ON] = "trace-on",
    [PACKET_DISCARD] = "discard",
    [PACKET_OVERFLOW] = "overflow",
    [PACKET_IGNORE] = "ignore",
    [PACKET_ATOMS] = "atoms",
    [PACKET_ADDRESS] = "address",
    [PACKET_SOURCE_ADDRESS] = "source-address",
    [PACKET_CONTEXT] = "context",
    [PACKET_Q] = "q",
    [PACKET_EXCEPTION] = "exception",
    [PACKET_EXCEPTION_RETURN] = "exception-return",
    [PACKET_FUNCTION_RETURN] = "function-return",
    [PACKET_RESET] = "reset",
    [PACKET_COMMIT] = "commit",
    [PACKET_CANCEL] = "cancel",
    [PACKET_MISPREDICT] = "mispredict",
    [PACKET_TIMESTAMP] = "timestamp",
    [PACKET_TIMESTAMP_MARKER] = "timestamp-marker",
    [PACKET_CYCLES] = "cycle-count",
    [PACKET_EVENT] = "event",
    [PACKET_INSTRUMENTATION] = "instrumentation",
    [PACKET_TRANSACTION_START] = "transaction-start",
    [PACKET_TRANSACTION_COMMIT] = "transaction-commit",
    [PACKET_TRANSACTION_FAIL] = "transaction-fail",
    [PACKET_CONDITIONAL] = "conditional",
    [PACKET_DATA_MARKER] = "data-marker",
};

static void print_value(FILE *out, const struct etm_packet *packet)
{
    switch (packet->kind) {
    case PACKET_TRACE_INFO:
        fprintf(out, " speculation=%" PRIu64, packet->value);
        break;
    case PACKET_Q:
        fprintf(out, " instructions=%" PRIu64, packet->value);
        break;
    case PACKET_EXCEPTION:
        fprintf(out, " type=%" PRIu64 "%s", packet->value, packet->at_branch_target ? " at-target" : "");
        break;
    case PACKET_INSTRUMENTATION:
        fprintf(out, " 0x%" PRIx64 " el=%u", packet->value, packet->context.level);
        break;
    case PACKET_TIMESTAMP:
    case PACKET_EVENT:
        fprintf(out, " 0x%" PRIx64, packet->value);
        break;
    default:
        break;
    }
}

static void print_context(FILE *out, const struct etm_context *context)
{
    static const char *const states[] = {"secure", "non-secure", "root", "realm"};
    fprintf(out, " el=%u %s aarch%s context=0x%" PRIx32 " vmid=0x%" PRIx32, context->level,
            states[context->security], context->is_32_bit ? "32" : "64", context->context_id, context->vmid);
}

static enum status print_packet(void *context, const struct etm_origin *origin, uint64_t offset,
                                const struct etm_packet *packet)
{
    FILE *out = context;
    fprintf(out, "%x %" PRIu64 " %zu %s", origin->trace_id, offset, packet->size, kind_names[packet->kind]);
    if (packet->atoms != ETM_NO_ATOMS)
        fputc(' ', out);
    for (uint32_t atoms = packet->atoms; atoms != ETM_NO_ATOMS; atoms >>= 1)
        fputc(atoms & 1 ? 'E' : 'N', out);
    if (packet->has_address)
        fprintf(out, " 0x%" PRIx64 "%s", packet->address, packet->is_thumb ? " thumb" : "");
    print_value(out, packet);
    if (packet->context.is_known)
        print_context(out, &packet->context);
    if (packet->has_cycles)
        fprintf(out, " cycles=%" PRIu32, packet->cycles);
    if (packet->commits)
        fprintf(out, " commits=%" PRIu32, packet->commits);
    if (packet->kind == PACKET_CANCEL)
        fprintf(out, " cancels=%" PRIu32 "%s", packet->cancels, packet->mispredicts ? " mispredict" : "");
    fputc('\n', out);
    return ferror(out) ? STATUS_END : STATUS_OK;
}

enum status etm_list_packets(FILE *out, struct etm_reading *reading, const struct etm_settings *settings,
                             struct error *error)
{
    (void)settings;
    reading->observer = (struct etm_observer){.packet = print_packet, .context = out};
    return etm_read(reading, error);
}
