/* Events, waits, graphs and host functions: all that puts one piece of work after another.
 * Where a call's effect cannot be known it is taken to order everything, which can only hide a race. */
#include <stdatomic.h>

#include "shared.h"

typedef struct {
    uint64_t handle, step;
    Clock clock;
    unsigned lane;
    bool is_in_graph; /* it is recorded at times that the tracer does not see */
} Event;

/* What the host knows once a stream has reached one of the program's host functions. */
typedef struct Arrival {
    struct Arrival *next;
    Clock clock;
    atomic_bool has_happened;
} Arrival;

static Index events; /* an executable graph is kept here too, as the event of its last launch */
static Arrival *arrivals;
static bool graphs_may_wait; /* some capture has a wait for what lies outside its graph */

enum { ANY_DEVICE = -1 };

static void add_all_work(Clock *clock, int device) {
    for (const Stream *stream = streams; stream; stream = stream->next)
        if (device == ANY_DEVICE || stream->device == device) order_queued(&stream->timeline, clock);
}

static const Event *add_event(Clock *clock, Handle handle) {
    const Event *event = index_find(&events, handle);
    if (event && event->is_in_graph) add_all_work(clock, ANY_DEVICE);
    else if (event) clock_join(clock, &event->clock);
    return event;
}

static Event *blank_event(Handle handle) {
    Event *event = index_find(&events, handle);
    if (!event) event = index_add(&events, handle, sizeof *event);
    clock_clear(&event->clock);
    *event = (Event){.handle = handle};
    return event;
}

void record_event(Call *call) {
    Event *event = blank_event(call->words[0]);
    Stream *stream = stream_of(call);
    event->is_in_graph = !stream;
    if (!stream) return;
    order_record(&stream->timeline, &host, &event->clock);
    event->step = note_step(RECORD, stream, origin_here(call->operation, false))->number;
    event->lane = stream->lane;
}

void record_context(Call *call) { add_all_work(&blank_event(call->words[1])->clock, ANY_DEVICE); }

static void free_event(void *event) {
    clock_clear(&((Event *)event)->clock);
    free(event);
}

void destroy_event(Call *call) { index_remove(&events, blank_event(call->words[0])); }

static Step *wait_for(Stream *stream, Call *call) {
    order_wait(&stream->timeline, &host, &call->awaited);
    return note_step(WAIT, stream, origin_here(call->operation, false));
}

void wait_for_event(Call *call) {
    Stream *stream = stream_of(call);
    graphs_may_wait |= !stream && call->words[2] & WAIT_EXTERNAL;
    if (!stream) return;
    const Event *event = add_event(&call->awaited, call->words[1]);
    wait_for(stream, call)->source = event ? event->step : 0;
    if (!event && cuda.cuEventQuery(call->words[1]) == NOT_READY) note_earlier_work(stream);
}

/* A wait for a value in memory, or for a semaphore. */
void wait_for_unknown(Call *call) {
    Stream *stream = stream_of(call);
    graphs_may_wait |= !stream;
    if (!stream) return;
    add_all_work(&call->awaited, ANY_DEVICE);
    wait_for(stream, call);
    mark_busy(stream);
    stream->may_stall = true;
}

void context_waits(Call *call) {
    add_event(&call->awaited, call->words[1]);
    host_learns(call);
}

/* On any stream, a launch or an upload of an executable comes after its earlier ones. */
static bool queue_graph(Call *call) {
    Stream *stream = stream_of(call);
    if (!stream) return false;
    if (graphs_may_wait) wait_for_unknown(call);
    add_event(&call->awaited, call->words[0]);
    order_wait(&stream->timeline, &host, &call->awaited);
    note_unknown_work(stream, call);
    order_record(&stream->timeline, &host, &blank_event(call->words[0])->clock);
    return true;
}

void launch_graph(Call *call) { findings.counts.graph_launches_not_followed += queue_graph(call); }

void upload_graph(Call *call) { queue_graph(call); }

/* These say, as a call begins, what it waits for: work that another thread queues later is not part of it. */

void await_stream(Call *call) {
    const Stream *stream = stream_of(call);
    if (!stream) return;
    order_queued(&stream->timeline, &call->awaited);
    call->awaited_lane = stream->lane;
}

void await_event(Call *call) {
    const Event *event = add_event(&call->awaited, call->words[0]);
    call->awaited_lane = event ? event->lane : 0;
}

void await_both_events(Call *call) {
    for (int i = 1; i <= 2; i++) add_event(&call->awaited, call->words[i]);
}

void await_all(Call *call) { add_all_work(&call->awaited, ANY_DEVICE); }

void await_device(Call *call) {
    bool names_context = !strcmp(call->entry->name, "cuCtxSynchronize_v2") && call->words[0];
    Handle context = names_context ? call->words[0] : call->context;
    int device = ANY_DEVICE;
    if (!cuda.cuCtxPushCurrent_v2(context)) {
        cuda.cuCtxGetDevice(&device);
        cuda.cuCtxPopCurrent_v2(&context);
    }
    add_all_work(&call->awaited, device);
}

void host_learns(Call *call) {
    learn_from_host_functions();
    end_watches(&call->awaited);
    if (!order_block(&order, &host, &call->awaited, call->entry->name)) return;
    order_forget_finished(&order);
    note_step(HOST_WAIT, NULL, origin_here(call->operation, false))->source_lane = call->awaited_lane;
}

void after_host_function(Call *call) {
    Stream *stream = stream_of(call);
    if (stream) mark_busy(stream), stream->may_stall = true;
}

/* It takes no lock, so that it cannot hold the stream up. */
static void arrive(void *arrival) { ((Arrival *)arrival)->has_happened = true; }

static void free_arrival(Arrival *arrival) {
    clock_clear(&arrival->clock);
    free(arrival);
}

/* A host function can tell the program that the work before it is done, so ours goes just ahead of it. */
void before_host_function(Call *call) {
    Stream *stream = stream_of(call);
    if (!stream) return;
    Arrival *arrival = zeroed(sizeof *arrival);
    order_record(&stream->timeline, &host, &arrival->clock);
    note_unknown_work(stream, call);
    stream->may_stall = true;
    /* A full queue blocks the caller, perhaps until a host function has had the GIL. */
    pthread_mutex_unlock(&lock);
    bool is_queued = !cuda.cuLaunchHostFunc(call->stream, arrive, arrival);
    pthread_mutex_lock(&lock);
    if (!is_queued) arrival->has_happened = true;
    arrival->next = arrivals;
    arrivals = arrival;
}

void learn_from_host_functions(void) {
    for (Arrival **link = &arrivals, *arrival; (arrival = *link);) {
        if (!arrival->has_happened) {
            link = &arrival->next;
            continue;
        }
        order_learn(&order, &host, &arrival->clock);
        *link = arrival->next;
        free_arrival(arrival);
    }
}

void clear_waits(bool trace_goes_on) {
    index_clear(&events, free_event);
    graphs_may_wait &= trace_goes_on;
    learn_from_host_functions();
    arrivals = NULL; /* the streams will yet write to those that are left */
}
