/* Feeds accesses to the model, and keeps each race once, with the steps and the hand-off around it. */
#include "shared.h"

enum { RECENT_HAND_OFFS = 1024 };

Findings findings;

static Step steps[RECENT_STEPS];
static uint64_t step_count, hand_off_count;
static HandOff hand_offs[RECENT_HAND_OFFS];
static Index races;

Step *note_step(Action action, const Stream *stream, const Origin *origin) {
    Step *step = &steps[++step_count % RECENT_STEPS];
    *step = (Step){.number = step_count, .action = action, .origin = origin};
    if (stream) step->lane = stream->lane, step->stream = stream->handle, step->device = stream->device;
    return step;
}

void note_work(Stream *stream, const Call *call) {
    order_work(&order, &stream->timeline, &host);
    mark_busy(stream);
    stream->has_worked = true;
    note_step(WORK, stream, origin_here(call->operation, false));
}

bool note_unknown_work(Stream *stream, const Call *call) {
    if (!stream) return false;
    note_work(stream, call);
    note_unseen_writes(stream);
    return true;
}

static Step step_of(const Access *access) {
    return (Step){.number = access->step, .action = WORK, .lane = access->stream_number,
                  .device = access->device, .stream = access->stream, .origin = access->origin};
}

static uint64_t line_of(const Origin *origin) {
    if (!origin->file) return (uintptr_t)origin;
    uintptr_t place[] = {(uintptr_t)origin->file, origin->line};
    return hashed(0, place, sizeof place);
}

/* Two lines are one fault, however many kernels they launch. In a loop, the next round's first access races
 * with this round's second too, so the key does not depend on which came first. One line that races with
 * itself is often a helper's, whose callers differ, so there the operations and kinds are kept apart. */
static uint64_t key_of(const Access *first, const Access *second) {
    uint64_t one = line_of(first->origin), other = line_of(second->origin);
    if (one == other) one = (uintptr_t)first->origin, other = (uintptr_t)second->origin;
    bool both_write = first->use != READ && second->use != READ;
    uintptr_t pair[] = {smaller(one, other), one + other, one == other && both_write};
    return hashed(0, pair, sizeof pair);
}

static Race *add_race(uint64_t key, const Access *first, const Access *second) {
    Race *race = findings.races[findings.race_count++] = index_add(&races, key, sizeof *race);
    race->kind = order_race_kind(first, second);
    race->address = first->start > second->start ? first->start : second->start;
    while ((first->gaps | second->gaps) >> race->address % 8 & 1) race->address++;
    const HandOff *hand_off = hand_off_at(race->address);
    race->hand_off = hand_off ? hand_off->origin : NULL;
    race->first = step_of(first);
    race->second = step_of(second);
    memcpy(race->recent, steps, sizeof steps);
    return race;
}

void note_race(const Access *first, const Access *second) {
    uint64_t key = key_of(first, second);
    Race *race = index_find(&races, key);
    if (!race && findings.race_count == MOST_RACES) {
        findings.counts.races_not_listed++;
        return;
    }
    if (!race) race = add_race(key, first, second);
    if (race->second.origin != second->origin || race->counted_step == second->step) return;
    race->counted_step = second->step;
    race->count++;
}

Access note_access(const Stream *stream, Span span, Use use) {
    Access access = {.start = span.start, .end = span.end, .use = use, .gaps = span.gaps,
                     .stream = stream->handle, .device = stream->device, .stream_number = stream->lane,
                     .step = step_count, .origin = steps[step_count % RECENT_STEPS].origin};
    Access latest;
    if (use != READ) unwatch_pinned(span.start, span.end);
    if (!order_access(&order, &stream->timeline, &access, &latest)) return access;
    const Access *rival;
    for (size_t index = 0; (rival = order_next_rival(&order, &stream->timeline, &access, &index));)
        note_race(rival, &access);
    return access;
}

void note_free_by_host(Span span, const Call *call) {
    const Step *step = note_step(WORK, NULL, origin_here(call->operation, false));
    Access freeing = {.start = span.start, .end = span.end, .use = WRITE, .step = step->number,
                      .origin = step->origin};
    const Timeline now = {.clock = host.clock};
    const Access *rival;
    /* To free what was never used harms nothing, even before its stream has reached the allocation. */
    for (size_t index = 0; (rival = order_next_rival(&order, &now, &freeing, &index));) {
        const Origin *origin = rival->origin;
        if (strncmp(origin->operation, "cuMemAlloc", 10)) note_race(rival, &freeing);
    }
}

void note_hand_off(HandOff hand_off) { hand_offs[hand_off_count++ % RECENT_HAND_OFFS] = hand_off; }

const HandOff *hand_off_at(uintptr_t address) {
    for (uint64_t age = 1; age <= smaller(hand_off_count, RECENT_HAND_OFFS); age++) {
        const HandOff *hand_off = &hand_offs[(hand_off_count - age) % RECENT_HAND_OFFS];
        if (address - hand_off->start < hand_off->size) return hand_off;
    }
    return NULL;
}

void forget_memory(uintptr_t start, uintptr_t end) {
    order_forget(&order, start, end);
    unwatch_pinned(start, end);
    for (size_t i = 0; i < smaller(hand_off_count, RECENT_HAND_OFFS); i++)
        if (start <= hand_offs[i].start && hand_offs[i].start < end) hand_offs[i].size = 0;
}

void clear_races(void) {
    index_clear(&races, free);
    memset(steps, 0, sizeof steps);
    findings = (Findings){0};
    step_count = hand_off_count = order.forgotten = 0;
}
