/* The Arm Statistical Profiling Extension's packets. A record describes one sampled operation. */
#pragma once

#include "base/cursor.h"

/* These four enums hold the architecture's numbers. */
enum spe_address {
    SPE_PC,
    SPE_BRANCH_TARGET,
    SPE_DATA_ADDRESS,
    SPE_PHYSICAL_ADDRESS,
    SPE_ADDRESS_COUNT
};

enum spe_latency {
    SPE_TOTAL_LATENCY,
    SPE_ISSUE_LATENCY,
    SPE_TRANSLATION_LATENCY,
    SPE_LATENCY_COUNT
};

enum spe_class {
    SPE_OTHER,
    SPE_LOAD_OR_STORE,
    SPE_BRANCH,
    SPE_RESERVED_CLASS
};

enum spe_event {
    SPE_L1_ACCESS = 1 << 2,
    SPE_L1_REFILL = 1 << 3,
    SPE_TLB_ACCESS = 1 << 4,
    SPE_TLB_WALK = 1 << 5,
    SPE_NOT_TAKEN = 1 << 6,
    SPE_MISPREDICTED = 1 << 7,
    SPE_LAST_CACHE_ACCESS = 1 << 8,
    SPE_LAST_CACHE_MISS = 1 << 9,
    SPE_REMOTE_ACCESS = 1 << 10,
    SPE_L2_ACCESS = 1 << 19,
    SPE_L2_MISS = 1 << 20,
};

struct spe_record {
    bool has_address[SPE_ADDRESS_COUNT];
    uint64_t addresses[SPE_ADDRESS_COUNT]; /* whole, without their tag or state bits */
    uint16_t latencies[SPE_LATENCY_COUNT]; /* cycles */
    enum spe_class class;
    uint8_t subclass;
    uint64_t events;
    bool has_source;
    uint64_t source; /* each CPU maker's own numbers */
    bool has_context;
    uint32_t context;   /* Linux keeps the tid there */
    uint64_t timestamp; /* 0 when there is none */
};

/* Takes the next whole record that has a PC, or gives false at the end. Adds the bytes of records that are
 * damaged or cut short to `skipped`. Packets of later architectures are passed over by their size. */
bool spe_next_record(struct cursor *trace, struct spe_record *record, uint64_t *skipped);

/* A load or store as the kernel's perf_mem_data_src. `midr` names the CPU, and is 0 when that is unknown. */
uint64_t spe_data_source(const struct spe_record *record, uint64_t midr);
/* A branch as the flags of the kernel's perf_branch_entry, with perf's bit 33 for "not taken". */
uint64_t spe_branch_flags(const struct spe_record *record);
