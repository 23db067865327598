/* Subscribes to CUPTI, and takes each driver call to its entry. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <stdatomic.h>
#include <stdio.h>

#include "shared.h"

enum { DRIVER_DOMAIN = 1, MOST_IDS = 4096 };

CudaCalls cuda;

static struct {
    const Entry *entry;
    bool is_per_thread;
} by_id[MOST_IDS];

static void *subscriber;
static _Atomic uint64_t session; /* 0 while nothing is traced */
static int handlers_running;     /* some give up the lock for a while */

static _Thread_local struct {
    uint64_t session;
    int depth; /* the tracer's own calls, and any that the driver makes of itself, are deeper than 1 */
    Call call;
} thread;

/* In any other mode, the tracer's own queries and allocations would void a capture on any stream. */
static int relax_capture_mode(void) {
    int mode = RELAXED_CAPTURE;
    cuda.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

static void restore_capture_mode(int mode) { cuda.cuThreadExchangeStreamCaptureMode(&mode); }

static Call call_of(uint32_t id, const CallbackData *data) {
    Call call = {.entry = by_id[id].entry, .words = data->arguments, .context = data->context,
                 .is_per_thread = by_id[id].is_per_thread, .operation = by_id[id].entry->name};
    use_stream(&call, call.entry->stream_at == NO_STREAM ? 0 : call.words[call.entry->stream_at]);
    if (call.entry->flags & IS_LAUNCH && data->symbol) call.operation = data->symbol;
    return call;
}

static void enter(Call *call) {
    if (call->entry->flags & TOUCHES_MEMORY) take_turn();
    learn_from_host_functions();
    check_pinned();
    /* A stream is met before the call adds work to it, so that its earlier work can be told apart. */
    if (call->entry->stream_at != NO_STREAM || call->entry->flags & SYNCHRONOUS) stream_of(call);
    if (call->entry->enter) call->entry->enter(call);
}

static void leave(Call *call, const CallbackData *data) {
    call->words = data->arguments;
    bool has_effect = !*data->result || call->entry->flags & EXITS_ON_FAILURE;
    if (call->entry->exit && has_effect) call->entry->exit(call);
    abandon_launch();
    if (call->entry->flags & TOUCHES_MEMORY) end_turn();
}

static void handle(uint32_t id, const CallbackData *data) {
    int mode = relax_capture_mode();
    if (thread.depth > 1) {
        Call inner = call_of(id, data);
        inner.entry->exit(&inner);
    } else if (data->site == AT_ENTER) {
        thread.call = call_of(id, data);
        enter(&thread.call);
    } else {
        leave(&thread.call, data);
    }
    restore_capture_mode(mode);
}

static void on_callback(void *unused, int domain, uint32_t id, const CallbackData *data) {
    uint64_t current = session; /* read once, since the trace can end at any time */
    if (!current || domain != DRIVER_DOMAIN || id >= MOST_IDS || !by_id[id].entry) return;
    bool is_enter = data->site == AT_ENTER;
    if (thread.session != current) thread.session = current, thread.depth = 0;
    if (is_enter) thread.depth++;
    if (!thread.depth) return; /* the call began before the trace did */
    if (thread.depth == 1 || (by_id[id].entry->flags & COUNTS_WHEN_NESTED && !is_enter && !*data->result)) {
        int error_number = errno;
        pthread_mutex_lock(&lock);
        handlers_running++;
        if (thread.session == session) handle(id, data);
        handlers_running--;
        pthread_mutex_unlock(&lock);
        errno = error_number;
    }
    if (!is_enter && !--thread.depth) clock_clear(&thread.call.awaited);
}

const char *tracer_load(void *driver, void *cupti, const char *prefix) {
    char symbol[80];
#define LOAD(library, prefix, name) \
    snprintf(symbol, sizeof symbol, "%s%s", prefix, #name); \
    if (!(*(void **)&cuda.name = dlsym(library, symbol))) return #name;
#define LOAD_DRIVER_CALL(name, ...) LOAD(driver, "", name)
#define LOAD_CUPTI_CALL(name, ...) LOAD(cupti, prefix, name)
    DRIVER_CALLS(LOAD_DRIVER_CALL)
    CUPTI_CALLS(LOAD_CUPTI_CALL)
    return NULL;
}

/* CUPTI's ids are found by name, so that no table of them is compiled in. */
static int enable(uint32_t id) {
    const char *name;
    if (cuda.cuptiGetCallbackName(DRIVER_DOMAIN, id, &name) || !name) return 0;
    const char *suffix = strstr(name, "_pt");
    size_t length = suffix ? (size_t)(suffix - name) : strlen(name);
    for (const Entry *entry = entries; entry->name; entry++) {
        if (strlen(entry->name) != length || strncmp(entry->name, name, length)) continue;
        /* Written once: a callback of an earlier trace may still be reading it. */
        if (!by_id[id].entry) by_id[id].entry = entry, by_id[id].is_per_thread = suffix;
        return cuda.cuptiEnableCallback(1, subscriber, DRIVER_DOMAIN, id);
    }
    return 0;
}

/* A forked child cannot use CUDA, and may have been left with the lock taken. */
static void in_child(void) { session = 0; }

static void prepare_process(void) {
    void *frame;
    backtrace(&frame, 1); /* its first call loads a library, which must not happen under the lock */
    pthread_atfork(NULL, NULL, in_child);
}

int tracer_start(const Mark *marks) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static uint64_t sessions;
    pthread_once(&once, prepare_process);
    int code = cuda.cuptiSubscribe(&subscriber, on_callback, NULL);
    if (code) return code;
    for (uint32_t id = 1; !code && id < MOST_IDS; id++) code = enable(id);
    if (code) cuda.cuptiUnsubscribe(subscriber);
    else file_marks = marks, session = ++sessions;
    return code;
}

void tracer_note_hand_off(uintptr_t start, size_t size, size_t count, const char *label) {
    if (!session) return;
    pthread_mutex_lock(&lock);
    if (session) note_hand_off((HandOff){start, size, count, origin_here(label, false)});
    pthread_mutex_unlock(&lock);
}

void tracer_stop(void) {
    if (!session) return;
    int mode = relax_capture_mode();
    pthread_mutex_lock(&lock);
    interrupt_measuring();
    learn_from_host_functions();
    end_watches(NULL);
    session = 0; /* only now: a free must be seen for as long as the program's memory is read */
    for (Patience patience = {.limit = UINT64_MAX}; handlers_running;) keep_waiting(&patience, true);
    findings.counts.accesses_forgotten = order.forgotten;
    list_streams();
    forget_memory(0, UINTPTR_MAX);
    clear_launches();
    clear_waits(false);
    clear_streams(true);
    clear_samplers(!captures); /* a free waits for the device, so beside a capture they are left */
    end_all_turns();
    captures = 0;
    pthread_mutex_unlock(&lock);
    restore_capture_mode(mode);
    cuda.cuptiUnsubscribe(subscriber);
}

void tracer_clear(void) {
    clear_races();
    clear_origins();
}
