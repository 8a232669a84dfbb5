/* The settings of a trace unit, without which its packets cannot be read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct etm_registers {
    uint32_t configr;
    uint32_t idr0;
    uint32_t idr1;
    uint32_t idr2;
    uint32_t idr8;
    uint32_t devarch; /* 0 when unknown */
};

/* In TRCCONFIGR. */
enum {
    ETM_CONFIG_LOAD_STORE = 3 << 1,
    ETM_CONFIG_BROADCAST = 1 << 3,
    ETM_CONFIG_CYCLE_COUNTS = 1 << 4,
    ETM_CONFIG_CONTEXT_ID = 1 << 6,
    ETM_CONFIG_VMID = 1 << 7,
    ETM_CONFIG_CONDITIONALS = 7 << 8,
    ETM_CONFIG_TIMESTAMPS = 1 << 11,
    ETM_CONFIG_RETURN_STACK = 1 << 12,
    ETM_CONFIG_VMID_IS_CONTEXT = 1 << 15
};

enum etm_task_source {
    ETM_TASK_UNTRACED,
    ETM_TASK_IN_CONTEXT_ID,
    ETM_TASK_IN_VMID /* a kernel at EL2 keeps the thread's number in CONTEXTIDR_EL2 */
};

struct etm_config {
    uint8_t version; /* 0x40 to 0x46 for ETMv4, and from 0x50 for ETE */
    uint8_t context_id_size;
    uint8_t vmid_size;
    uint8_t cycle_bits;
    uint32_t max_speculation;
    enum etm_task_source task_source;
    bool has_timestamps;
    bool has_return_stack;
    bool has_q_elements;
    bool has_conditionals; /* traces the outcome of instructions other than branches */
    bool has_data;         /* traces loads and stores */
    bool cycle_counts_commit;
    bool transaction_start_commits;
    bool traces_waits;
    /* Not the unit's own: where the trace contradicts the code, follow the code on, as Arm's decoders do. */
    bool trusts_code;
};

enum {
    ETM_VERSION_ETE = 0x50
};

struct etm_config etm_config_of(const struct etm_registers *registers);
