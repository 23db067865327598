/* Copies, memsets, allocations and frees, whose arguments say exactly what they touch. */
#include "shared.h"

enum { MOST_ROWS = 64 };

typedef struct {
    uintptr_t start;
    size_t width, height, pitch;
    Block block;
} Rows;

static Rows rows_at(uintptr_t start, size_t width, size_t height, size_t pitch) {
    if (pitch == width) width *= height, height = 1;
    return (Rows){start, width, width ? height : 0, pitch, block_at(start)};
}

static bool is_on_host(const Rows *rows) { return !rows->block.size || rows->block.is_pinned; }

/* Pageable memory is done with when the call returns. Of many rows, only the first are noted. */
static void note_rows(const Stream *stream, const Rows *rows, Use use) {
    for (size_t row = 0; rows->block.size && row < smaller(rows->height, MOST_ROWS); row++) {
        uintptr_t start = rows->start + row * rows->pitch;
        Access access = note_access(stream, (Span){start, start + rows->width, 0}, use);
        bool is_inside = access.end <= rows->block.start + rows->block.size;
        if (!row && use == READ && rows->block.is_pinned && is_inside) watch_pinned(&access);
    }
}

/* See "API synchronization behavior" in the driver's manual. A synchronous upload of pageable memory may
 * return just before its end, but too many programs rely on it for that to be called a race. */
static bool blocks_host(const Call *call, const Rows *to, const Rows *from) {
    bool is_synchronous = call->entry->flags & SYNCHRONOUS;
    if (!from) return is_synchronous && is_on_host(to);
    if (is_synchronous) return is_on_host(to) || is_on_host(from);
    return !to->block.size || (is_on_host(to) && is_on_host(from));
}

/* `from` is NULL for a memset. */
static void note_copy(Call *call, const Rows *to, const Rows *from) {
    Stream *stream = stream_of(call);
    if (!stream || !to->height) return;
    note_work(stream, call);
    if (from) note_rows(stream, from, READ);
    note_rows(stream, to, WRITE);
    findings.counts.copies_followed++;
    if (blocks_host(call, to, from)) await_stream(call), host_learns(call);
}

void copy(Call *call) {
    const Handle *words = call->words;
    bool is_peer = call->entry->flags & PEER; /* each address is followed by its context */
    size_t size = words[is_peer ? 4 : 2];
    Rows to = rows_at(words[0], size, 1, 0), from = rows_at(words[is_peer ? 2 : 1], size, 1, 0);
    note_copy(call, &to, &from);
}

static Rows rows_of(const Copy2D *copy, const CopySide *side) {
    uintptr_t base = side->memory_type == MEMORY_HOST ? side->host : side->device;
    return rows_at(base + side->y * side->pitch + side->x, copy->width, copy->height, side->pitch);
}

void copy_rows(Call *call) {
    const Copy2D *copy = (const Copy2D *)call->words[0];
    if (copy->from.memory_type == MEMORY_ARRAY || copy->to.memory_type == MEMORY_ARRAY) {
        copy_unknown(call);
        return;
    }
    Rows to = rows_of(copy, &copy->to), from = rows_of(copy, &copy->from);
    note_copy(call, &to, &from);
}

/* It may be a download to pageable memory, so it is taken to block. */
void copy_unknown(Call *call) {
    Stream *stream = stream_of(call);
    if (!stream) return;
    note_work(stream, call);
    unwatch_pinned(0, UINTPTR_MAX);
    findings.counts.copies_not_followed++;
    await_stream(call);
    host_learns(call);
}

static size_t item_size(const Call *call) {
    unsigned flags = call->entry->flags;
    return flags & BY_4_BYTES ? 4 : flags & BY_2_BYTES ? 2 : 1;
}

void fill(Call *call) {
    Rows to = rows_at(call->words[0], call->words[2] * item_size(call), 1, 0);
    note_copy(call, &to, NULL);
}

void fill_rows(Call *call) {
    Rows to = rows_at(call->words[0], call->words[3] * item_size(call), call->words[4], call->words[1]);
    note_copy(call, &to, NULL);
}

/* Such a value is a signal, which is meant to be read at any time. */
void write_value(Call *call) { note_unknown_work(stream_of(call), call); }

/* These frees wait for the device, and so race with nothing, unless the memory is a pool's. */
void before_free(Call *call) {
    Block block = block_at(call->words[0]);
    if (!block.size) return;
    if (is_from_pool(block.start)) note_free_by_host((Span){block.start, block.start + block.size, 0}, call);
    else if (block.is_pinned) await_all(call);
    else await_device(call);
    forget_memory(block.start, block.start + block.size);
}

void before_unmap(Call *call) { forget_memory(call->words[0], call->words[0] + call->words[1]); }

/* The memory is the program's only once the stream has come this far. */
void allocate_on_stream(Call *call) {
    uintptr_t start = *(const uintptr_t *)call->words[0];
    Stream *stream = call->words[1] ? stream_of(call) : NULL;
    if (!stream) return;
    note_work(stream, call);
    forget_memory(start, start + call->words[1]);
    note_access(stream, (Span){start, start + call->words[1], 0}, WRITE);
}

/* The driver orders the block's next use after the free, so only the free itself can race. */
void free_on_stream(Call *call) {
    Block block = block_at(call->words[0]);
    Stream *stream = block.size ? stream_of(call) : NULL;
    if (!stream) return;
    note_work(stream, call);
    note_access(stream, (Span){block.start, block.start + block.size, 0}, WRITE);
    forget_memory(block.start, block.start + block.size);
}
