/* Decides what a launch reads and writes. In doubt it says nothing, and the launch is counted as such. */
#include "launches.h"

enum {
    CACHED_LAUNCHES = 8192,
    FREE_MEASUREMENTS = 64, /* of each kernel; after those, its new launches are measured ever more rarely */
    TRIES = 2, /* of one launch that changes nothing */
    NEAR = 16, /* bytes from a pointer within which a write counts as beginning at it */
};

typedef struct {
    uint64_t key;
    unsigned tries;
    Span changes[MOST_POINTERS];
} Measured;

/* From the start of this thread's launch to its end. */
static _Thread_local struct {
    Launch launch;
    Kernel *kernel;
    uint64_t era;
    bool is_measuring, is_declared;
} pending;

static Measured *cache;

static size_t count_changes(const Launch *launch, const Span *changes) {
    size_t count = 0;
    for (size_t i = 0; i < launch->count; i++) count += changes[i].end != 0;
    return count;
}

static Measured *slot_for(const Launch *launch) {
    if (!cache) cache = zeroed(CACHED_LAUNCHES * sizeof *cache);
    return &cache[launch->key % CACHED_LAUNCHES];
}

/* Where a kernel adds offsets, they may come from memory, so that equal launches write different places. */
static const Span *recalled(const Launch *launch, const Kernel *kernel) {
    const Measured *known = slot_for(launch);
    if (known->key != launch->key || kernel->adds_offsets) return NULL;
    return known->tries >= TRIES || count_changes(launch, known->changes) ? known->changes : NULL;
}

static void prepare(Call *call, Handle function, const LaunchConfig *config, void **values, void **extra) {
    use_stream(call, config->stream);
    pending.is_declared = pending.is_measuring = false;
    Kernel *kernel = function && stream_of(call) ? kernel_for(function, call->operation) : NULL;
    pending.kernel = kernel && read_launch(&pending.launch, kernel, config, values, extra) ? kernel : NULL;
    pending.era = kernel_era;
    if (!pending.kernel || !pending.launch.count || recalled(&pending.launch, kernel)) return;
    if (kernel->outlasts_patience || kernel->waits_for_host) return;
    if (kernel->measurements >= FREE_MEASUREMENTS && ++kernel->skipped < kernel->measurements / 2) return;
    kernel->skipped = 0;
    pending.is_measuring = begin_measuring(&pending.launch, call->context);
}

void before_launch(Call *call) {
    const struct {
        Handle function;
        LaunchConfig config;
        void **values, **extra; /* a cooperative launch has no `extra`, but always has `values` */
    } *given = (const void *)call->words;
    bool has_extra = !given->values && !strcmp(call->entry->name, "cuLaunchKernel");
    prepare(call, given->function, &given->config, given->values, has_extra ? given->extra : NULL);
}

void before_launch_with_config(Call *call) {
    const Handle *words = call->words;
    const LaunchConfig *config = (const LaunchConfig *)words[0];
    if (config) prepare(call, words[1], config, (void **)words[2], (void **)words[3]);
}

void abandon_launch(void) {
    if (pending.is_measuring) stop_measuring();
    pending.is_measuring = false;
}

static bool begins_at(const Pointer *pointer, Span change) {
    return change.end && change.start - pointer->address < NEAR;
}

/* Of the pointers with one address, the last is the one that is sampled. */
static const Span *change_at(const Launch *launch, const Span *changes, size_t index) {
    while (!launch->pointers[index].room) index++;
    return &changes[index];
}

static void confirm_operands(Kernel *kernel, const Launch *launch, const Span *changes) {
    for (size_t i = 0; kernel->operands.count && i < launch->count; i++)
        if (launch->pointers[i].word == kernel->operands.output && change_at(launch, changes, i)->end)
            trust_operands(kernel);
}

/* Where arrays interleave, what one pointer's array wrote shows at the next pointer too. */
static bool follows_change(const Launch *launch, const Span *changes, size_t index) {
    return index && changes[index - 1].end && changes[index - 1].end + NEAR > launch->pointers[index].address;
}

static void learn(Kernel *kernel, const Launch *launch, Span *changes) {
    size_t changed = count_changes(launch, changes);
    kernel->measurements++;
    for (size_t i = launch->count; changed && i--;) {
        const Pointer *pointer = &launch->pointers[i];
        Word *word = &kernel->words[pointer->word];
        bool is_shadow = follows_change(launch, changes, i);
        if (is_shadow && pointer->address - pointer[-1].address < NEAR) changes[i] = (Span){0};
        bool is_output = changes[i].end && kernel->is_elementwise && changed == 1 && word->is_trusted;
        if (is_output || (begins_at(pointer, changes[i]) && !is_shadow)) {
            word->was_written |= !pointer->is_repeated && !kernel->operands.count;
        } else if (changes[i].end) {
            kernel->adds_offsets |= !kernel->is_elementwise && !begins_at(pointer, changes[i]);
        } else {
            word->was_kept |= !pointer->is_repeated;
            /* It may be the `end` that follows a `begin`, and which is not read. */
            bool is_next = is_shadow && pointer->word == pointer[-1].word + 1;
            if (is_next && !kernel->is_elementwise) word->is_trusted = false;
        }
    }
    confirm_operands(kernel, launch, changes);
    for (size_t i = 0; changed && !kernel->has_known_operands && i < launch->count; i++) {
        const Pointer *pointer = &launch->pointers[i];
        bool is_known = pointer->is_input || kernel->words[pointer->word].is_trusted;
        kernel->has_doubtful_words |= !is_known && !changes[i].end;
    }
}

static const Span *measure(Kernel **kernel, const Launch *launch, Handle context) {
    Span changes[MOST_POINTERS] = {0};
    bool has_stalled, is_measured = end_measuring(launch, context, changes, &has_stalled);
    pending.is_measuring = false;
    if (pending.era != kernel_era) return *kernel = NULL, NULL;
    (*kernel)->outlasts_patience |= has_stalled;
    if (!is_measured) return NULL;
    learn(*kernel, launch, changes);
    Measured *known = slot_for(launch);
    known->tries = known->key == launch->key ? known->tries + 1 : 1;
    known->key = launch->key;
    return memcpy(known->changes, changes, sizeof changes);
}

typedef enum { DOUBTFUL, READS, WRITES } Role;

/* What is done at the very address of a pointer. `change` is NULL if this launch was not measured. */
static Role role_of(const Kernel *kernel, const Pointer *pointer, const Span *change, size_t changed) {
    const Word *word = &kernel->words[pointer->word];
    bool always_writes = word->was_written && !word->was_kept;
    if (word->is_output || (kernel->is_elementwise && always_writes)) return WRITES;
    if (kernel->lists.rows && pointer->is_input && always_writes && !change) return WRITES;
    /* Even if it writes, all that races with a read races with it. */
    if (pointer->is_input) return READS;
    if (kernel->is_elementwise) return word->is_trusted ? READS : DOUBTFUL;
    if (kernel->adds_offsets) return DOUBTFUL;
    if (!change && always_writes) return WRITES;
    bool is_input = changed ? !change->end : word->was_kept;
    return is_input && word->is_trusted && !word->was_written ? READS : DOUBTFUL;
}

/* To an unknown kernel, a length may be only a bound. So it is taken to read no more than it writes. */
static size_t longest_read(const Kernel *kernel, const Launch *launch, const Span *changes) {
    size_t longest = has_known_reads(kernel) ? SIZE_MAX : 1;
    for (size_t i = 0; changes && i < launch->count; i++)
        if (changes[i].end - changes[i].start > longest) longest = changes[i].end - changes[i].start;
    return longest;
}

static void note_accesses(Stream *stream, const Kernel *kernel, const Launch *launch, const Span *changes) {
    size_t changed = changes ? count_changes(launch, changes) : 0, noted = 0, doubts = 0;
    size_t longest = longest_read(kernel, launch, changes);
    /* Writes go first, so that an update in place is reported as a write. */
    for (size_t i = 0; changes && i < launch->count; i++)
        if (changes[i].end) note_access(stream, changes[i], WRITE), noted++;
    for (size_t i = 0; i < launch->count; i++) {
        const Pointer *pointer = &launch->pointers[i];
        const Span *change = changes ? change_at(launch, changes, i) : NULL;
        if (change && change->start == pointer->address) continue;
        Role role = role_of(kernel, pointer, change, changed);
        size_t size = role == READS ? smaller(pointer->read_size, longest) : 1;
        Span span = {pointer->address, pointer->address + size, 0};
        if (role != DOUBTFUL) note_access(stream, span, role == READS ? READ : WRITE);
        noted += role != DOUBTFUL;
        doubts += role == DOUBTFUL && !(change && change->end) && !kernel->has_known_operands;
    }
    for (size_t i = 0; i < launch->count; i++)
        if (launch->pointers[i].is_pinned) note_unseen_writes(stream);
    if (!noted) findings.counts.launches_not_followed++;
    else if (doubts || kernel->has_doubtful_words) findings.counts.launches_partly_followed++;
    else findings.counts.launches_followed++;
}

void after_launch(Call *call) {
    Stream *stream = stream_of(call);
    if (!stream || pending.is_declared) return;
    Kernel *kernel = pending.era == kernel_era ? pending.kernel : NULL;
    const Span *changes = kernel ? recalled(&pending.launch, kernel) : NULL;
    if (kernel && pending.is_measuring) {
        mark_busy(stream);
        changes = measure(&kernel, &pending.launch, call->context);
        stream = stream_of(call); /* the lock was given up */
    }
    if (!stream || !kernel) {
        launch_unknown(call);
        return;
    }
    note_work(stream, call);
    stream->is_stalled |= kernel->waits_for_host;
    note_accesses(stream, kernel, &pending.launch, changes);
}

void launch_unknown(Call *call) {
    findings.counts.launches_not_followed += note_unknown_work(stream_of(call), call);
}

/* The simulator's pretend kernel, which lists what it touches. */
void launch_declared(Call *call) {
    const struct {
        Handle stream;
        int device;
        const char *name;
        const struct { uintptr_t start, size, is_write; } *ranges;
        size_t count;
    } *given = (const void *)call->words;
    pending.is_declared = true;
    /* A default stream is that of the device's primary context, unless the current one will do. */
    int current = -1, device = given->device < 0 ? 0 : given->device;
    bool fits = !cuda.cuCtxGetDevice(&current) && (given->device < 0 || given->device == current);
    if (call->stream <= PER_THREAD_STREAM && !fits && !cuda.cuDevicePrimaryCtxRetain(&call->context, device))
        cuda.cuDevicePrimaryCtxRelease_v2(device);
    Stream *stream = stream_of(call);
    if (!stream) return;
    note_work(stream, call);
    for (size_t i = 0; i < given->count; i++) {
        uintptr_t start = given->ranges[i].start, end = start + given->ranges[i].size;
        note_access(stream, (Span){start, end, 0}, given->ranges[i].is_write ? WRITE : READ);
    }
    findings.counts.launches_followed++;
}

void clear_launches(void) {
    forget_kernels(NULL);
    free(cache);
    cache = NULL;
}
