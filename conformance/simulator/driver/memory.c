/* Allocation that is not ordered by a stream, and the questions about an address. */
#include "driver.h"

static int allocate(Handle *address, size_t size, Place place) {
    NEED_CONTEXT(context, 0);
    REQUIRE(address, INVALID_VALUE);
    TRY(check_no_capture_forbids());
    Block *block;
    TRY(new_block(place == REGISTERED ? *address : 0, size, place, context->device, &block));
    block->context = context;
    *address = block->address;
    return SUCCESS;
}

int cuMemAlloc_v2(Handle *address, size_t size) {
    ENTER;
    return allocate(address, size, ON_DEVICE);
}

int cuMemAllocPitch_v2(Handle *address, size_t *pitch, size_t width, size_t height, unsigned item) {
    ENTER;
    REQUIRE(pitch && (item == 4 || item == 8 || item == 16), INVALID_VALUE);
    size_t size;
    *pitch = (width + 511) / 512 * 512;
    REQUIRE(!__builtin_mul_overflow(*pitch, height, &size), OUT_OF_MEMORY);
    return allocate(address, size, ON_DEVICE);
}

int cuMemAllocManaged(Handle *address, size_t size, unsigned flags) {
    enum { ATTACH_GLOBAL = 1, ATTACH_HOST = 2 };
    ENTER;
    REQUIRE(flags == ATTACH_GLOBAL || flags == ATTACH_HOST, INVALID_VALUE);
    return allocate(address, size, MANAGED);
}

int cuMemHostAlloc(Handle *address, size_t size, unsigned flags) {
    ENTER;
    if (size || !address) return allocate(address, size, PINNED);
    *address = 0;
    return SUCCESS;
}

int cuMemAllocHost_v2(Handle *address, size_t size) {
    ENTER;
    return cuMemHostAlloc(address, size, 0);
}

int cuMemHostRegister_v2(Handle address, size_t size, unsigned flags) {
    ENTER;
    REQUIRE(address && address + size > address, INVALID_VALUE);
    size_t blocks_inside = table_rank(&blocks, address + size - 1) - table_rank(&blocks, address);
    REQUIRE(!block_at(address) && !blocks_inside, HOST_MEMORY_ALREADY_REGISTERED);
    return allocate(&address, size, REGISTERED);
}

/* Waits for the work that could use the block, unless it is a pool's. `places` has a bit for each Place.
 * It needs no current context: Numba's `close` pops them all before it frees. */
static int free_block(Handle address, unsigned places) {
    if (!address) return SUCCESS;
    TRY(check_no_capture_forbids());
    Span span = span_of(address, 1, FREE);
    TRY(check_allocated(&span, thread.call));
    Block *block = block_at(address);
    REQUIRE(block->address == address && places >> block->place & 1, INVALID_VALUE);
    if (!block->pool) wait_for_context(block->place == ON_DEVICE ? block->context : NULL);
    REQUIRE(block = live_block_at(address), INVALID_VALUE);
    span = span_of(address, block->size, FREE);
    note_host_access(&span, thread.call);
    if (block->allocated_in) mark_freed(block);
    else release_block(block);
    return SUCCESS;
}

int cuMemFree_v2(Handle address) {
    ENTER;
    return free_block(address, 1 << ON_DEVICE | 1 << MANAGED);
}

int cuMemFreeHost(Handle address) {
    ENTER;
    return free_block(address, 1 << PINNED);
}

int cuMemHostUnregister(Handle address) {
    ENTER;
    REQUIRE(live_block_at(address), HOST_MEMORY_NOT_REGISTERED);
    return free_block(address, 1 << REGISTERED);
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    ENTER;
    NEED_CONTEXT(context, 0);
    if (available) *available = DEVICE_BYTES - bytes_in_use[context->device];
    if (total) *total = DEVICE_BYTES;
    return SUCCESS;
}

int cuMemHostGetDevicePointer_v2(Handle *on_device, Handle address, unsigned flags) {
    ENTER;
    NEED_CONTEXT(context, 0);
    Block *block = live_block_at(address);
    REQUIRE(on_device && !flags && block && block->place != ON_DEVICE, INVALID_VALUE);
    *on_device = address;
    return SUCCESS;
}

int cuMemGetAddressRange_v2(Handle *base, size_t *size, Handle address) {
    ENTER;
    NEED_CONTEXT(context, 0);
    Block *block = live_block_at(address);
    REQUIRE(block, NOT_FOUND);
    if (base) *base = block->address;
    if (size) *size = block->size;
    return SUCCESS;
}

enum {
    ITS_CONTEXT = 1, MEMORY_TYPE = 2, DEVICE_POINTER = 3, HOST_POINTER = 4, BUFFER_ID = 7, IS_MANAGED = 8,
    DEVICE_ORDINAL = 9, CAN_USE_IPC = 10, RANGE_START = 11, RANGE_SIZE = 12, IS_MAPPED = 13, ITS_POOL = 17,
};

/* `block` is NULL for an address that CUDA does not know, whose attributes are all null. */
static int describe(const Block *block, Handle address, int attribute, void *answer) {
    static const Block unknown = {.device = -2};
    REQUIRE(answer, INVALID_VALUE);
    bool is_known = block, is_host = block && (block->place == PINNED || block->place == REGISTERED);
    if (!block) block = &unknown;
    switch (attribute) {
        case ITS_CONTEXT: *(Handle *)answer = block->context ? block->context->object.handle : 0; break;
        case MEMORY_TYPE: *(unsigned *)answer = is_host ? MEMORY_HOST : is_known ? MEMORY_DEVICE : 0; break;
        case DEVICE_POINTER: *(Handle *)answer = is_known ? address : 0; break;
        case HOST_POINTER: *(Handle *)answer = block->place == ON_DEVICE ? 0 : address; break;
        case BUFFER_ID: *(uint64_t *)answer = block->id; break;
        case IS_MANAGED: *(unsigned *)answer = block->place == MANAGED; break;
        case DEVICE_ORDINAL: *(int *)answer = block->device; break;
        case CAN_USE_IPC: *(bool *)answer = false; break;
        case RANGE_START: *(Handle *)answer = block->address; break;
        case RANGE_SIZE: *(size_t *)answer = block->size; break;
        case IS_MAPPED: *(bool *)answer = is_known; break;
        case ITS_POOL: *(Handle *)answer = block->is_of_a_graph ? 0 : block->pool; break;
        default: return refuse_attribute(attribute);
    }
    return SUCCESS;
}

int cuPointerGetAttribute(void *answer, int attribute, Handle address) {
    ENTER;
    Block *block = live_block_at(address);
    REQUIRE(block && !(attribute == HOST_POINTER && block->place == ON_DEVICE), INVALID_VALUE);
    return describe(block, address, attribute, answer);
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **answers, Handle address) {
    ENTER;
    REQUIRE(attributes && answers, INVALID_VALUE);
    Block *block = live_block_at(address);
    for (unsigned i = 0; i < count; i++) TRY(describe(block, address, attributes[i], answers[i]));
    return SUCCESS;
}
