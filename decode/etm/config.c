#include "decode/etm/config.h"

#include "base/macros.h"

enum {
    DEVARCH_PART = 0xa13
};

/* ETE has no version in TRCIDR1, and some recorders give ETMv4 units ETE's header, so the registers decide.
 */
static uint8_t version_of(const struct etm_registers *registers)
{
    if (bit_field(registers->devarch, 0, 12) == DEVARCH_PART && bit_field(registers->devarch, 12, 4) >= 5)
        return bit_field(registers->devarch, 12, 4) << 4 | bit_field(registers->devarch, 16, 4);
    const unsigned major = bit_field(registers->idr1, 8, 4);
    return major == 0xf ? ETM_VERSION_ETE : 0x40 | bit_field(registers->idr1, 4, 4);
}

static enum etm_task_source task_source_of(uint32_t configr)
{
    if (configr & ETM_CONFIG_VMID && configr & ETM_CONFIG_VMID_IS_CONTEXT)
        return ETM_TASK_IN_VMID;
    return configr & ETM_CONFIG_CONTEXT_ID ? ETM_TASK_IN_CONTEXT_ID : ETM_TASK_UNTRACED;
}

struct etm_config etm_config_of(const struct etm_registers *registers)
{
    const uint8_t version = version_of(registers);
    const unsigned vmid_size = bit_field(registers->idr2, 10, 5);
    const bool counts_cycles = bit_field(registers->idr0, 7, 1);
    return (struct etm_config){
        .version = version,
        .context_id_size = bit_field(registers->idr2, 5, 5) == 4 ? 4 : 0,
        .vmid_size = vmid_size <= 4 ? vmid_size : 0,
        .cycle_bits = 12 + bit_field(registers->idr2, 25, 4),
        .max_speculation = registers->idr8,
        .task_source = task_source_of(registers->configr),
        .has_timestamps = registers->configr & ETM_CONFIG_TIMESTAMPS,
        .has_return_stack = registers->configr & ETM_CONFIG_RETURN_STACK,
        .has_q_elements = bit_field(registers->idr0, 15, 2),
        .has_conditionals = registers->configr & ETM_CONFIG_CONDITIONALS && bit_field(registers->idr0, 6, 1),
        .has_data = registers->configr & ETM_CONFIG_LOAD_STORE && bit_field(registers->idr0, 1, 2),
        .cycle_counts_commit = !(counts_cycles && bit_field(registers->idr0, 29, 1)),
        .transaction_start_commits = !bit_field(registers->idr0, 30, 1),
        .traces_waits = version >= 0x43 && bit_field(registers->idr2, 31, 1),
    };
}
