/* Asks the driver which allocation holds an address. */
#include "shared.h"

bool is_from_pool(uintptr_t address) {
    enum { ITS_POOL = 17 };
    Handle pool = 0;
    return !cuda.cuPointerGetAttributes(1, (int[]){ITS_POOL}, (void *[]){&pool}, address) && pool;
}

Block block_at(uintptr_t address) {
    enum { MEMORY_TYPE = 2, IS_MANAGED = 8, RANGE_START = 11, RANGE_SIZE = 12 };
    int asked[] = {MEMORY_TYPE, IS_MANAGED, RANGE_START, RANGE_SIZE};
    unsigned type = 0, is_managed = 0;
    Block block = {0};
    void *answers[] = {&type, &is_managed, &block.start, &block.size};
    if (cuda.cuPointerGetAttributes(4, asked, answers, address) || !type) return (Block){0};
    block.is_pinned = type == MEMORY_HOST && !is_managed;
    /* Of virtual memory, the range above is all that was reserved, and this one is what is mapped. */
    if (!block.is_pinned && cuda.cuMemGetAddressRange_v2(&block.start, &block.size, address)) block.size = 0;
    return address - block.start < block.size ? block : (Block){0};
}
