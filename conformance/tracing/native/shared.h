/* What the tracer's files share. One lock guards all of it. It is never held during a call of the
 * program's, and whoever holds it needs neither the GIL nor the program's streams to move. */
#ifndef TRACER_SHARED_H
#define TRACER_SHARED_H

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "conformance/ordering/order.h"
#include "cuda_calls.h"
#include "tracer.h"

/* support.c */

enum { MILLISECOND = 1000, SECOND = 1000 * MILLISECOND };

typedef struct {
    uint64_t limit, began; /* in microseconds */
} Patience;

/* Items that begin with a uint64_t key, and that were allocated with `zeroed`. */
typedef struct {
    void *tree;
    size_t count;
} Index;

extern pthread_mutex_t lock;

void *zeroed(size_t size);
uint64_t hashed(uint64_t seed, const void *bytes, size_t size);
void *index_find(const Index *index, uint64_t key);
void *index_add(Index *index, uint64_t key, size_t size);
void index_remove(Index *index, void *item);
void index_clear(Index *index, void (*release)(void *item));
/* Lets a little time pass, without the lock if `unlocks`. Returns false once the limit is up. */
bool keep_waiting(Patience *patience, bool unlocks);

static inline size_t smaller(size_t one, size_t other) { return one < other ? one : other; }

/* origins.c */

extern const Mark *file_marks;

/* Names the place from which this thread is calling. */
const Origin *origin_here(const char *operation, bool is_nearby);
void clear_origins(void);

/* memory.c */

/* An allocation. Its size is 0 for pageable host memory, and for a number that is no address. */
typedef struct {
    uintptr_t start;
    size_t size;
    bool is_pinned;
} Block;

Block block_at(uintptr_t address);
bool is_from_pool(uintptr_t address);

/* streams.c */

typedef struct Stream {
    struct Stream *next;
    Handle handle, context;
    int device;
    unsigned lane;
    const void *thread; /* of a per-thread stream */
    Timeline timeline;
    Point unseen_writes; /* its last work that may write to pinned memory in a way that is not followed */
    Handle tail;    /* an event after its work, if others cannot query it by its handle */
    bool has_ended; /* it is kept only until that event is done */
    bool has_worked, is_busy, may_stall, is_stalled;
} Stream;

typedef struct Call Call;

/* A driver call that is followed. */
typedef struct {
    const char *name;
    void (*enter)(Call *call), (*exit)(Call *call); /* either may be NULL; `exit` is for success */
    int stream_at;                                  /* the index of its stream among its arguments */
    unsigned flags;
} Entry;

enum { NO_STREAM = -1 };
enum {
    TOUCHES_MEMORY = 1, SYNCHRONOUS = 2, BY_2_BYTES = 4, BY_4_BYTES = 8, PEER = 16, IS_LAUNCH = 32,
    EXITS_ON_FAILURE = 64, COUNTS_WHEN_NESTED = 128,
};

struct Call {
    const Entry *entry;
    const Handle *words; /* its arguments, as long as no two small ones share a word */
    const char *operation;
    Handle context, stream;
    bool is_per_thread, was_capturing;
    Clock awaited; /* what the host will know if it succeeds */
    unsigned awaited_lane;
};

/* No driver sees a program's locks and queues, so all its threads are one timeline. */
extern Timeline host;
extern Order order;
extern Stream *streams;
extern int captures; /* open ones, not counting any that began before the trace */

void use_stream(Call *call, Handle handle);
/* NULL for a stream that is being captured, whose calls queue no work. */
Stream *stream_of(const Call *call);
/* Whether the stream's work is done. The model learns nothing from it. */
bool poll_stream(Stream *stream);
void mark_busy(Stream *stream);
/* The stream is held up by work that the trace never saw queued. */
void note_earlier_work(Stream *stream);
void end_stream(Call *call);
void list_streams(void);
void clear_streams(bool has_contexts);
void begin_capture(Call *call), note_whether_capturing(Call *call), count_captures(Call *call);

/* waits.c */

void record_event(Call *call), record_context(Call *call), destroy_event(Call *call);
void wait_for_event(Call *call), wait_for_unknown(Call *call), context_waits(Call *call);
void launch_graph(Call *call), upload_graph(Call *call);
void await_stream(Call *call), await_event(Call *call), await_both_events(Call *call);
void await_device(Call *call), await_all(Call *call), host_learns(Call *call);
void before_host_function(Call *call), after_host_function(Call *call);
void learn_from_host_functions(void);
void clear_waits(bool trace_goes_on);

/* races.c */

/* Some of the bytes from `start` to `end`: see Access for `gaps`. */
typedef struct {
    uintptr_t start, end;
    uint8_t gaps;
} Span;

/* `stream` is NULL for the host. */
Step *note_step(Action action, const Stream *stream, const Origin *origin);
/* Queues the call's work. The accesses that are noted next are its. */
void note_work(Stream *stream, const Call *call);
/* Queues work whose accesses are not followed. Returns false, and does nothing, if `stream` is NULL. */
bool note_unknown_work(Stream *stream, const Call *call);
Access note_access(const Stream *stream, Span span, Use use);
void note_race(const Access *first, const Access *second);
/* The host frees memory, and waits for nothing. */
void note_free_by_host(Span span, const Call *call);
void note_hand_off(HandOff hand_off);
/* The latest hand-off that holds this address, or NULL. */
const HandOff *hand_off_at(uintptr_t address);
void forget_memory(uintptr_t start, uintptr_t end);
void clear_races(void);

/* pinned.c */

void watch_pinned(const Access *read);
void unwatch_pinned(uintptr_t start, uintptr_t end);
/* Says that the stream's last work may write to any pinned memory. */
void note_unseen_writes(Stream *stream);
void check_pinned(void);
/* Just before the program learns that this work is done, and so may write. NULL is for all work. */
void end_watches(const Clock *done);

/* copies.c */

void copy(Call *call), copy_rows(Call *call), copy_unknown(Call *call);
void fill(Call *call), fill_rows(Call *call), write_value(Call *call);
void before_free(Call *call), before_unmap(Call *call), free_on_stream(Call *call);
void allocate_on_stream(Call *call);

/* launches.c */

void before_launch(Call *call), before_launch_with_config(Call *call), after_launch(Call *call);
void launch_unknown(Call *call), launch_declared(Call *call);
/* Ends whatever a launch that failed had begun. */
void abandon_launch(void);
void clear_launches(void);

/* kernels.c */

void forget_kernels(Call *call);

/* sampling.c */

/* Brackets each call that touches memory, so that only one runs while a launch is measured. */
void take_turn(void), end_turn(void), end_all_turns(void);
void interrupt_measuring(void);
void clear_samplers(bool may_free);

/* entries.c */

extern const Entry entries[];

#endif
