/* Captured graphs: their executables and launches, and what those keep alive. */
#include "driver.h"

/* What one graph or executable keeps alive. An executable shares it with its pending launches. */
typedef struct {
    size_t references;
    Graph *graph;
    Table user_objects; /* how many references it holds to each */
} Holder;

/* A graph or an executable. */
typedef struct {
    Object object;
    Holder *holder;
    bool frees_at_launch;
    Clock last_launch, last_upload;
} GraphHandle;

enum { AUTO_FREE = 1, UPLOAD = 2, DEVICE_LAUNCH = 4, NODE_PRIORITY = 8 };

void release_graph(void *any) {
    Graph *graph = any;
    if (--graph->references) return;
    let_go_of_memory(graph);
    for (size_t i = 0; i < graph->node_count; i++) free_work(graph->nodes[i]);
    free(graph->nodes);
    free(graph);
}

static void release_holder(void *any) {
    Holder *holder = any;
    if (--holder->references) return;
    release_graph(holder->graph);
    drop_user_objects(&holder->user_objects);
    free(holder);
}

static void clean_up_handle(void *object) {
    GraphHandle *handle = object;
    handle->holder->graph->executables -= handle->object.kind == EXECUTABLE;
    clock_clear(&handle->last_launch);
    clock_clear(&handle->last_upload);
    release_holder(handle->holder);
}

static GraphHandle *new_handle(Graph *graph, Kind kind) {
    GraphHandle *handle = new_object(kind, sizeof *handle, NULL, clean_up_handle);
    handle->holder = zeroed(sizeof *handle->holder);
    *handle->holder = (Holder){.references = 1, .graph = graph};
    graph->references++;
    graph->executables += kind == EXECUTABLE;
    return handle;
}

Graph *new_graph(void) {
    Graph *graph = zeroed(sizeof *graph);
    graph->handle = new_handle(graph, GRAPH)->object.handle;
    return graph;
}

int cuGraphGetNodes(Handle handle, Handle *nodes, size_t *count) {
    ENTER;
    NEED(GraphHandle, found, handle, GRAPH);
    REQUIRE(count, INVALID_VALUE);
    if (nodes) return simulator_refuse("cuGraphGetNodes for more than their number");
    *count = found->holder->graph->node_count;
    return SUCCESS;
}

int cuGraphDestroy(Handle graph) {
    ENTER;
    REQUIRE(!find_capture(graph), ILLEGAL_STATE);
    return destroy_handle(graph, GRAPH);
}

int cuGraphRetainUserObject(Handle graph, Handle object, unsigned count, unsigned flags) {
    enum { MOVE = 1 };
    ENTER;
    NEED(GraphHandle, found, graph, GRAPH);
    REQUIRE(flags <= MOVE, INVALID_VALUE);
    return hold_user_object(&found->holder->user_objects, object, count, flags == MOVE);
}

int cuGraphReleaseUserObject(Handle graph, Handle object, unsigned count) {
    ENTER;
    NEED(GraphHandle, found, graph, GRAPH);
    return drop_user_object(&found->holder->user_objects, object, count);
}

int cuGraphInstantiateWithFlags(Handle *executable, Handle graph, uint64_t flags) {
    ENTER;
    NEED(GraphHandle, found, graph, GRAPH);
    REQUIRE(executable && !(flags & ~(uint64_t)(AUTO_FREE | DEVICE_LAUNCH | NODE_PRIORITY)), INVALID_VALUE);
    REQUIRE(!(flags & AUTO_FREE && flags & DEVICE_LAUNCH), INVALID_VALUE);
    if (flags & DEVICE_LAUNCH) return simulator_refuse("cuGraphInstantiate for a launch from the device");
    if (find_capture(graph)) return simulator_refuse("cuGraphInstantiate during the graph's capture");
    TRY(check_no_capture_forbids());
    Graph *source = found->holder->graph;
    REQUIRE(!source->executables || !has_memory_nodes(source), INVALID_VALUE);
    GraphHandle *made = new_handle(source, EXECUTABLE);
    made->frees_at_launch = flags & AUTO_FREE;
    copy_user_objects(&made->holder->user_objects, &found->holder->user_objects);
    *executable = made->object.handle;
    return SUCCESS;
}

int cuGraphInstantiateWithParams(Handle *executable, Handle graph, Instantiation *wanted) {
    enum { INSTANTIATED = 0, FAILED = 1 };
    ENTER;
    REQUIRE(wanted, INVALID_VALUE);
    wanted->failed_node = 0;
    wanted->result = FAILED;
    TRY(cuGraphInstantiateWithFlags(executable, graph, wanted->flags & ~(uint64_t)UPLOAD));
    int code = wanted->flags & UPLOAD ? cuGraphUpload(*executable, wanted->upload_stream) : SUCCESS;
    if (code) destroy_handle(*executable, EXECUTABLE);
    else wanted->result = INSTANTIATED;
    return code;
}

int cuGraphExecDestroy(Handle executable) {
    ENTER;
    return destroy_handle(executable, EXECUTABLE);
}

static int check_not_captured(Stream *stream, const char *refusal) {
    TRY(check_usable(stream));
    return stream->capture ? simulator_refuse(refusal) : SUCCESS;
}

/* Nothing needs to be moved, but an upload still has its place in the order. */
int cuGraphUpload(Handle executable, Handle handle) {
    ENTER;
    NEED_STREAM(stream, handle);
    NEED(GraphHandle, found, executable, EXECUTABLE);
    TRY(check_not_captured(stream, "cuGraphUpload into a capture"));
    order_wait(&stream->timeline, host(), &found->last_launch);
    order_wait(&stream->timeline, host(), &found->last_upload);
    issue(stream, &stream->timeline, &(Work){.action = NOTHING});
    order_record(&stream->timeline, host(), &found->last_upload);
    return SUCCESS;
}

/* Each branch gets a timeline of its own, so a race inside the graph is found like any other. */
static void replay(const Graph *graph, Stream *stream) {
    Timeline *branches = zeroed(graph->branches * sizeof *branches);
    Clock *reached = zeroed((graph->node_count + 1) * sizeof *reached); /* at the start, and at each node */
    order_record(&stream->timeline, host(), &reached[0]);
    for (size_t i = 0; i < graph->node_count; i++) {
        const Work *node = graph->nodes[i];
        Timeline *branch = &branches[node->at.lane];
        order_wait(branch, host(), &reached[0]);
        for (size_t lane = 0; lane < node->after.lanes; lane++)
            order_wait(branch, host(), &reached[node->after.ticks[lane]]);
        issue_node(stream, branch, node);
        order_record(branch, host(), &reached[i + 1]);
    }
    for (size_t i = 0; i <= graph->node_count; i++) {
        order_wait(&stream->timeline, host(), &reached[i]);
        clock_clear(&reached[i]);
    }
    for (size_t i = 0; i < graph->branches; i++) order_retire(&order, &branches[i]);
    free(reached);
    free(branches);
}

int cuGraphLaunch(Handle executable, Handle handle) {
    ENTER;
    NEED_STREAM(stream, handle);
    NEED(GraphHandle, found, executable, EXECUTABLE);
    TRY(check_not_captured(stream, "cuGraphLaunch into a capture"));
    REQUIRE(found->frees_at_launch || !has_memory_left(found->holder->graph), INVALID_VALUE);
    order_wait(&stream->timeline, host(), &found->last_launch); /* an executable never overlaps itself */
    free_memory_left(found->holder->graph, stream);
    replay(found->holder->graph, stream);
    found->holder->references++;
    Work last = {.action = TIDY, .function = release_holder, .argument = found->holder};
    issue(stream, &stream->timeline, &last);
    order_record(&stream->timeline, host(), &found->last_launch);
    return SUCCESS;
}
